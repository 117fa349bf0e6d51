/* split.h: joins the skeleton units of -gsplit-dwarf with their contents, which are in .dwo files
 * or in a .dwp package. Private to image/. */
#pragma once

#include "image/dwarf/units.h"

// The root of the unit's functions; its own root if those cannot be found. Call it under the
// image's lock.
Dwarf_Die tw_unit_contents(struct tw_image *image, struct tw_compile_unit *unit);
