#include "base/wording.h"

bool tw_in_library;
