/* padding.h: skips PAD packets, with the widest vectors that this CPU has. */
#pragma once

#include <stddef.h>
#include <stdint.h>

// How many PAD packets start the bytes. May read up to 64 bytes past `len`, on which the result
// does not depend.
size_t tw_count_padding(const uint8_t *bytes, size_t len);
