/* types.h: what DWARF says of a data type: its kind, its size and its members. Private to image/.
 *
 * All of this is called under the image's lock. A DIE whose `addr` is null stands for void. */
#pragma once

#include "image/dwarf/units.h"

// Bounds recursion through types, which damaged DWARF can make cyclic.
enum { TW_MAX_TYPE_DEPTH = 16 };

// The DIE's DW_AT_type, less typedefs and qualifiers.
Dwarf_Die tw_type_of(Dwarf_Die die);
// 0 for void.
int tw_type_tag(Dwarf_Die type);
// In bytes; 0 if it is unknown.
uint64_t tw_type_size(Dwarf_Die type);
// An attribute's value as a number, or `otherwise`.
uint64_t tw_die_number(Dwarf_Die die, unsigned attribute, uint64_t otherwise);

bool tw_type_is_record(Dwarf_Die type); // a struct, a class or a union
bool tw_type_is_reference(Dwarf_Die type);
bool tw_type_is_float(Dwarf_Die type);
// A record's definition, which may be in another unit. If there is none, its declaration.
Dwarf_Die tw_type_complete(struct tw_image *image, Dwarf_Die type);

// The non-static data members and base classes of a record, one after another. Start with a zeroed
// `field`.
bool tw_type_next_field(Dwarf_Die record, Dwarf_Die *field);

struct tw_data_member {
	Dwarf_Die type;
	uint64_t bit_offset; // from the start of the record
	uint64_t bits;       // of a bit field; else 0
};

// False for a virtual base class, whose place is not fixed.
bool tw_field_describe(Dwarf_Die field, struct tw_data_member *out);
// Also looks in base classes and anonymous members. Adds the names that it passes to `others`.
bool tw_type_find_member(struct tw_image *image, Dwarf_Die record, const char *name,
			 struct tw_data_member *out, struct tw_buffer *others);
