/* notes.h: a stream for notes that passes each line on to stderr only the first time. */
#pragma once

#include <stdio.h>

// Null when memory runs out.
FILE *tw_open_notes_once(void);
