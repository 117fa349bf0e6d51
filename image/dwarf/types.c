#include "image/dwarf/types.h"

#include <dwarf.h>
#include <string.h>

static Dwarf_Die follow(Dwarf_Die die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Die target;
	bool found = die.addr &&
		     dwarf_formref_die(dwarf_attr_integrate(&die, name, &attribute), &target);
	return found ? target : (Dwarf_Die){ 0 };
}

int tw_type_tag(Dwarf_Die type)
{
	return type.addr ? dwarf_tag(&type) : 0;
}

Dwarf_Die tw_type_of(Dwarf_Die die)
{
	for (int depth = 0; depth < 4 * TW_MAX_TYPE_DEPTH; depth++) {
		die = follow(die, DW_AT_type);
		Dwarf_Die in_type_unit = follow(die, DW_AT_signature);
		die = in_type_unit.addr ? in_type_unit : die;
		int tag = tw_type_tag(die);
		if (tag != DW_TAG_typedef && tag != DW_TAG_const_type &&
		    tag != DW_TAG_volatile_type && tag != DW_TAG_restrict_type &&
		    tag != DW_TAG_atomic_type)
			return die;
	}
	return (Dwarf_Die){ 0 };
}

uint64_t tw_type_size(Dwarf_Die type)
{
	Dwarf_Word size;
	return type.addr && dwarf_aggregate_size(&type, &size) == 0 ? size : 0;
}

uint64_t tw_die_number(Dwarf_Die die, unsigned attribute, uint64_t otherwise)
{
	Dwarf_Attribute found;
	Dwarf_Word value;
	return die.addr && !dwarf_formudata(dwarf_attr_integrate(&die, attribute, &found), &value)
		       ? value
		       : otherwise;
}

bool tw_type_is_record(Dwarf_Die type)
{
	int tag = tw_type_tag(type);
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool tw_type_is_reference(Dwarf_Die type)
{
	int tag = tw_type_tag(type);
	return tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type;
}

bool tw_type_is_float(Dwarf_Die type)
{
	uint64_t encoding = tw_die_number(type, DW_AT_encoding, 0);
	return tw_type_tag(type) == DW_TAG_base_type &&
	       (encoding == DW_ATE_float || encoding == DW_ATE_complex_float ||
		encoding == DW_ATE_decimal_float);
}

struct definition_search {
	const char *name;
	Dwarf_Die found;
	bool ambiguous;
};

static bool visit_definition(void *context, Dwarf_Die *die, size_t depth)
{
	(void)depth;
	struct definition_search *search = context;
	bool defines = tw_type_is_record(*die) && !dwarf_hasattr(die, DW_AT_declaration);
	const char *name = defines ? dwarf_diename(die) : NULL;
	if (name && !strcmp(name, search->name)) {
		if (!search->found.addr)
			search->found = *die;
		search->ambiguous |= tw_type_size(*die) != tw_type_size(search->found) ||
				     tw_die_number(*die, DW_AT_decl_line, 0) !=
					     tw_die_number(search->found, DW_AT_decl_line, 0);
	}
	return defines || dwarf_tag(die) == DW_TAG_namespace;
}

// Two files may each define a record of that name. Then neither is taken.
static Dwarf_Die find_definition(struct tw_units *units, const char *name)
{
	struct definition_search search = { .name = name };
	Dwarf *files[] = { units->dwarf, units->shared };
	for (size_t i = 0; i < TW_COUNT(files) && files[i]; i++) {
		Dwarf_Die root;
		for (Dwarf_CU *unit = NULL;
		     dwarf_get_units(files[i], unit, &unit, NULL, NULL, &root, NULL) == 0;)
			if (root.addr)
				tw_walk_dies(&root, visit_definition, &search);
	}
	return search.ambiguous ? (Dwarf_Die){ 0 } : search.found;
}

Dwarf_Die tw_type_complete(struct tw_image *image, Dwarf_Die type)
{
	if (!tw_type_is_record(type) || !dwarf_hasattr(&type, DW_AT_declaration) ||
	    !dwarf_diename(&type))
		return type;
	Dwarf_Die definition = find_definition(tw_image_units(image), dwarf_diename(&type));
	return definition.addr ? definition : type;
}

bool tw_type_next_field(Dwarf_Die record, Dwarf_Die *field)
{
	while ((field->addr ? dwarf_siblingof(field, field) : dwarf_child(&record, field)) == 0)
		if (dwarf_tag(field) == DW_TAG_inheritance ||
		    (dwarf_tag(field) == DW_TAG_member && !dwarf_hasattr(field, DW_AT_declaration)))
			return true;
	return false;
}

// DWARF 2 gives the offset as an expression.
static bool byte_offset(Dwarf_Die field, Dwarf_Word *out)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *ops;
	size_t len;
	*out = 0;
	if (!dwarf_attr(&field, DW_AT_data_member_location, &attribute))
		return true;
	if (dwarf_getlocation(&attribute, &ops, &len) || len != 1 || ops->atom != DW_OP_plus_uconst)
		return false;
	*out = ops->number;
	return true;
}

bool tw_field_describe(Dwarf_Die field, struct tw_data_member *out)
{
	Dwarf_Word offset;
	if (!byte_offset(field, &offset))
		return false;
	out->type = tw_type_of(field);
	out->bits = tw_die_number(field, DW_AT_bit_size, 0);
	out->bit_offset = 8 * offset + tw_die_number(field, DW_AT_data_bit_offset, 0);
	// The older attribute counts from the most significant bit of the field's storage unit.
	if (dwarf_hasattr(&field, DW_AT_bit_offset))
		out->bit_offset +=
			8 * tw_die_number(field, DW_AT_byte_size, tw_type_size(out->type)) -
			tw_die_number(field, DW_AT_bit_offset, 0) - out->bits;
	return true;
}

struct member_search {
	struct tw_image *image;
	const char *name;
	struct tw_buffer *others;
	unsigned records_left;
};

// A record's own members come first, as they hide those of its bases.
// NOLINTNEXTLINE(misc-no-recursion): `records_left` bounds it
static bool find_member(struct member_search *search, Dwarf_Die record, struct tw_data_member *out)
{
	if (!search->records_left || !tw_type_is_record(record))
		return false;
	search->records_left--;
	record = tw_type_complete(search->image, record);
	for (Dwarf_Die field = { 0 }; tw_type_next_field(record, &field);) {
		const char *name = dwarf_diename(&field);
		if (name && !strcmp(name, search->name))
			return tw_field_describe(field, out);
		if (name && !dwarf_hasattr(&field, DW_AT_artificial))
			tw_buffer_format(search->others, "%s%s", search->others->len ? ", " : "",
					 name);
	}
	for (Dwarf_Die field = { 0 }; tw_type_next_field(record, &field);) {
		struct tw_data_member inner;
		if (!dwarf_diename(&field) && tw_field_describe(field, &inner) &&
		    find_member(search, inner.type, out)) {
			out->bit_offset += inner.bit_offset;
			return true;
		}
	}
	return false;
}

bool tw_type_find_member(struct tw_image *image, Dwarf_Die record, const char *name,
			 struct tw_data_member *out, struct tw_buffer *others)
{
	struct member_search search = { image, name, others, 16 * TW_MAX_TYPE_DEPTH };
	return find_member(&search, record, out);
}
