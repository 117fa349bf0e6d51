/* search.h: finds PSBs and the end of padding, with the widest vectors that this CPU has. */
#pragma once

#include <stddef.h>
#include <stdint.h>

// Both may read up to 64 bytes past `len`, on which the result does not depend.

// The offset of the first whole PSB, or `len`.
size_t tw_find_psb(const uint8_t *bytes, size_t len);
// How many PAD packets start the bytes.
size_t tw_count_padding(const uint8_t *bytes, size_t len);
