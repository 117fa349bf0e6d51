/* origin.c: the name of the function that an inlined copy came from. */
#include "image/dwarf/units.h"
#include "image/symbols/demangle.h"

#include <dwarf.h>

enum { MAX_REFERENCES = 16, MAX_SCOPES = 32 };

struct scope_walk {
	struct tw_map *parents;
	const void *scopes[TW_MAX_DIE_DEPTH];
};

static bool note_parent(void *context, Dwarf_Die *die, size_t depth)
{
	struct scope_walk *walk = context;
	const void *parent = depth ? walk->scopes[depth - 1] : NULL;
	switch (dwarf_tag(die)) {
	case DW_TAG_lexical_block:
		walk->scopes[depth] = parent;
		return true;
	case DW_TAG_namespace:
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_subprogram:
		walk->scopes[depth] = die->addr;
		return !parent ||
		       tw_map_set(walk->parents, (uintptr_t)die->addr, (uintptr_t)parent);
	default:
		return false;
	}
}

// DIEs do not point to their parents, so a unit is walked once, when the first is asked for.
static bool parent_of(struct tw_units *units, Dwarf_Die *die, Dwarf_Die *out)
{
	Dwarf_Die root;
	if (!dwarf_diecu(die, &root, NULL, NULL))
		return false;
	int language = dwarf_srclang(&root);
	if (language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11)
		return false;
	if (!tw_map_find(&units->parents, (uintptr_t)root.addr)) {
		struct scope_walk walk = { .parents = &units->parents };
		if (!tw_map_set(&units->parents, (uintptr_t)root.addr, 0))
			return false;
		tw_walk_dies(&root, note_parent, &walk);
	}
	const uint64_t *parent = tw_map_find(&units->parents, (uintptr_t)die->addr);
	return parent && *parent &&
	       dwarf_die_addr_die(dwarf_cu_getdwarf(die->cu), (void *)(uintptr_t)*parent, out);
}

// Follows a copy or a definition to the declaration, which is what lies in its namespace.
static Dwarf_Die declaration_of(Dwarf_Die die)
{
	for (size_t i = 0; i < MAX_REFERENCES; i++) {
		Dwarf_Attribute link;
		Dwarf_Die next;
		if ((!dwarf_attr(&die, DW_AT_abstract_origin, &link) &&
		     !dwarf_attr(&die, DW_AT_specification, &link)) ||
		    !dwarf_formref_die(&link, &next))
			break;
		die = next;
	}
	return die;
}

static const char *own_name(Dwarf_Die *die)
{
	const char *name = dwarf_diename(die);
	if (name)
		return name;
	return dwarf_tag(die) == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed}";
}

// gcc gives no mangled name to lambdas and to functions that are private to their file.
static const char *qualified_name(struct tw_image *image, Dwarf_Die declaration)
{
	const char *names[MAX_SCOPES] = { own_name(&declaration) };
	size_t count = 1;
	for (Dwarf_Die scope;
	     count < MAX_SCOPES && parent_of(tw_image_units(image), &declaration, &scope);) {
		declaration = declaration_of(scope);
		names[count++] = own_name(&declaration);
	}
	if (count == 1)
		return names[0];
	struct tw_buffer name = { 0 };
	while (count-- > 0)
		tw_buffer_format(&name, "%s%s", names[count], count ? "::" : "");
	if (name.failed)
		tw_buffer_free(&name);
	return tw_image_own_string(image, (char *)name.data);
}

void tw_describe_origin(struct tw_image *image, Dwarf_Die *die, struct tw_inlined *out)
{
	Dwarf_Attribute attribute;
	if (dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute) ||
	    dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute))
		out->linkage_name = dwarf_formstring(&attribute);
	out->declared = tw_die_location(image, die, DW_AT_decl_file, DW_AT_decl_line);

	struct tw_map *names = &tw_image_units(image)->names;
	Dwarf_Die declaration = declaration_of(*die);
	const uint64_t *known = tw_map_find(names, (uintptr_t)declaration.addr);
	// The constructors that one declaration gives rise to differ only in their mangled names.
	if (known) {
		out->name = (const char *)(uintptr_t)*known;
		return;
	}
	const char *linkage = out->linkage_name;
	char *demangled = linkage ? tw_demangle(linkage, strlen(linkage)) : NULL;
	out->name = demangled ? tw_image_own_string(image, demangled)
			      : qualified_name(image, declaration);
	tw_map_set(names, (uintptr_t)declaration.addr, (uintptr_t)out->name);
}
