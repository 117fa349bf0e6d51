#include "image/dwarf/parameters.h"

#include "image/dwarf/split.h"
#include <dwarf.h>
#include <string.h>

enum { EIGHTBYTE = 8, VECTOR_ARGS = 8, LARGEST_IN_REGISTERS = 2 * EIGHTBYTE };

static const char in_vector[] = "is in a floating-point register, which is not saved";
static const char unplaced[] = "has no known place at the function's entry";

// The ABI's classes. Of two that share an eightbyte, the greater wins.
enum abi_class { NO_CLASS, SSE, INTEGER, MEMORY, BY_REFERENCE, UNKNOWN };

struct abi_type {
	enum abi_class eightbytes[2];
	uint64_t alignment;
	unsigned visited;
};

static bool is_copy_constructor(Dwarf_Die method, Dwarf_Die record)
{
	const char *name = dwarf_diename(&method), *own = dwarf_diename(&record);
	Dwarf_Die parameter;
	if (!own || strlen(name) != strcspn(own, "<") || strncmp(name, own, strlen(name)) != 0)
		return false;
	for (int status = dwarf_child(&method, &parameter); status == 0;
	     status = dwarf_siblingof(&parameter, &parameter))
		if (tw_type_is_reference(tw_type_of(parameter)) &&
		    tw_type_of(tw_type_of(parameter)).addr == record.addr)
			return true;
	return false;
}

// Whether C++ passes the address of a copy. clang says so; for gcc, the methods tell.
static bool is_nontrivial(Dwarf_Die record)
{
	uint64_t convention = tw_die_number(record, DW_AT_calling_convention, 0);
	if (convention)
		return convention == DW_CC_pass_by_reference;
	Dwarf_Die child;
	for (int status = dwarf_child(&record, &child); status == 0;
	     status = dwarf_siblingof(&child, &child)) {
		if (tw_die_number(child, DW_AT_virtuality, 0))
			return true;
		const char *name = dwarf_diename(&child);
		if (dwarf_tag(&child) == DW_TAG_subprogram && name &&
		    !dwarf_hasattr(&child, DW_AT_deleted) &&
		    tw_die_number(child, DW_AT_defaulted, 0) != DW_DEFAULTED_in_class &&
		    (*name == '~' || is_copy_constructor(child, record)))
			return true;
	}
	return false;
}

static void merge(struct abi_type *abi, uint64_t offset, uint64_t size, enum abi_class class)
{
	for (uint64_t i = 0; i < TW_COUNT(abi->eightbytes); i++)
		if (class >= MEMORY ||
		    (offset < (i + 1) * EIGHTBYTE && offset + size > i * EIGHTBYTE))
			abi->eightbytes[i] = TW_MAX(abi->eightbytes[i], class);
}

// NOLINTNEXTLINE(misc-no-recursion): `visited` bounds it
static void classify(struct tw_image *image, Dwarf_Die type, uint64_t offset, struct abi_type *abi)
{
	type = tw_type_complete(image, type);
	uint64_t size = tw_type_size(type);
	abi->alignment = TW_MAX(abi->alignment, tw_die_number(type, DW_AT_alignment, 0));
	bool is_aggregate = tw_type_is_record(type) || tw_type_tag(type) == DW_TAG_array_type;
	// The scalars that are left out are long double, __int128 and pointers to methods.
	if (!type.addr || ++abi->visited > 64 * TW_MAX_TYPE_DEPTH ||
	    dwarf_hasattr(&type, DW_AT_declaration) || dwarf_hasattr(&type, DW_AT_GNU_vector) ||
	    (!is_aggregate && (!size || size > EIGHTBYTE))) {
		merge(abi, 0, 0, UNKNOWN);
	} else if (tw_type_is_record(type)) {
		merge(abi, 0, 0, is_nontrivial(type) ? BY_REFERENCE : NO_CLASS);
		struct tw_data_member member;
		for (Dwarf_Die field = { 0 }; tw_type_next_field(type, &field);)
			if (dwarf_hasattr(&field, DW_AT_bit_size) &&
			    tw_field_describe(field, &member))
				merge(abi, offset + member.bit_offset / 8, 1, INTEGER);
			else if (tw_field_describe(field, &member))
				classify(image, member.type, offset + member.bit_offset / 8, abi);
	} else if (tw_type_tag(type) == DW_TAG_array_type) {
		uint64_t stride = TW_MAX(tw_type_size(tw_type_of(type)), 1);
		for (uint64_t at = 0; at < TW_MIN(size, LARGEST_IN_REGISTERS); at += stride)
			classify(image, tw_type_of(type), offset + at, abi);
	} else {
		merge(abi, offset, size,
		      offset % size            ? MEMORY
		      : tw_type_is_float(type) ? SSE
					       : INTEGER);
	}
}

static struct abi_type abi_type_of(struct tw_image *image, Dwarf_Die type)
{
	struct abi_type abi = { .alignment = EIGHTBYTE };
	classify(image, type, 0, &abi);
	if (tw_type_size(tw_type_complete(image, type)) > LARGEST_IN_REGISTERS)
		merge(&abi, 0, 0, MEMORY);
	return abi;
}

// What the parameters so far have used.
struct abi_state {
	unsigned integers, vectors;
	uint64_t stack;
	bool unknown;      // so the rest cannot be placed
	bool only_scalars; // Rust has an ABI of its own, which agrees with C's for these
};

// Rust passes a slice or a &str as two scalars, which is what C does with a struct of two.
static bool is_rust_slice(Dwarf_Die type)
{
	const char *name = dwarf_diename(&type);
	return name && *name == '&';
}

static void place_by_abi(struct tw_image *image, struct abi_state *state, struct tw_parameter *out)
{
	struct abi_type abi = abi_type_of(image, out->type);
	enum abi_class *classes = abi.eightbytes;
	state->unknown |= classes[0] == UNKNOWN || abi.alignment > EIGHTBYTE ||
			  (state->only_scalars && tw_type_is_record(out->type) &&
			   (!is_rust_slice(out->type) || state->integers + 2 > TW_CALL_ARGS));
	unsigned integers = (classes[0] == INTEGER) + (classes[1] == INTEGER);
	unsigned vectors = (classes[0] == SSE) + (classes[1] == SSE);
	if (state->unknown) {
		out->missing = unplaced;
	} else if (classes[0] == BY_REFERENCE) {
		out->in_memory = true;
		if (state->integers < TW_CALL_ARGS) {
			out->registers[0] = state->integers++;
		} else {
			out->missing = unplaced;
			state->stack += EIGHTBYTE;
		}
	} else if (classes[0] == MEMORY || state->integers + integers > TW_CALL_ARGS ||
		   state->vectors + vectors > VECTOR_ARGS) {
		uint64_t size = tw_type_size(tw_type_complete(image, out->type));
		out->in_memory = true;
		out->registers[0] = TW_CALL_SP;
		out->offset = EIGHTBYTE + state->stack;
		state->stack += (size + EIGHTBYTE - 1) / EIGHTBYTE * EIGHTBYTE;
	} else {
		for (size_t i = 0; i < TW_COUNT(abi.eightbytes); i++)
			if (classes[i] == INTEGER)
				out->registers[i] = state->integers++;
		state->vectors += vectors;
		out->missing = vectors && !integers ? in_vector : NULL;
	}
}

static struct tw_parameter describe(const char *name, Dwarf_Die die)
{
	return (struct tw_parameter){ .name = name,
				      .type = tw_type_of(die),
				      .registers = { TW_CALL_NO_REGISTER, TW_CALL_NO_REGISTER } };
}

// A result in memory takes the first register for its address, which comes back in RAX.
static struct tw_parameter place_result(struct tw_image *image, Dwarf_Die function,
					struct abi_state *state)
{
	struct tw_parameter result = describe("ret", function);
	if (!result.type.addr) {
		result.missing = "is void";
		return result;
	}
	struct abi_type abi = abi_type_of(image, result.type);
	enum abi_class first = abi.eightbytes[0];
	if (tw_type_is_record(result.type) && (first == UNKNOWN || state->only_scalars)) {
		state->unknown = true;
		result.missing = "has no known place";
	} else if (first == MEMORY || first == BY_REFERENCE) {
		state->integers++;
		result.in_memory = true;
		result.registers[0] = TW_CALL_RET;
	} else if (first == INTEGER || abi.eightbytes[1] == INTEGER) {
		result.registers[first != INTEGER] = TW_CALL_RET;
	} else {
		result.missing = first == SSE ? in_vector : "has no known place";
	}
	return result;
}

static enum tw_call_register argument_register(unsigned dwarf_number)
{
	static const uint8_t numbers[TW_CALL_ARGS] = { 5, 4, 1, 2, 8, 9 };
	for (unsigned i = 0; i < TW_CALL_ARGS; i++)
		if (numbers[i] == dwarf_number)
			return i;
	return TW_CALL_NO_REGISTER;
}

static bool contradicts(const struct tw_parameter *found, const struct tw_parameter *by_abi)
{
	for (size_t i = 0; i < TW_COUNT(found->registers) && !by_abi->in_memory; i++)
		if (found->registers[i] != TW_CALL_NO_REGISTER &&
		    found->registers[i] != by_abi->registers[i])
			return true;
	return false;
}

// Takes an argument register, eightbytes in two of them, or memory that one points to.
static void place_by_location(const Dwarf_Op *ops, size_t len, struct abi_state *state,
			      struct tw_parameter *out)
{
	struct tw_parameter found = { .name = out->name,
				      .type = out->type,
				      .registers = { TW_CALL_NO_REGISTER, TW_CALL_NO_REGISTER } };
	if (len == 1) {
		found.in_memory = ops->atom >= DW_OP_breg0;
		found.offset = found.in_memory ? ops->number : 0;
		found.registers[0] =
			argument_register(ops->atom - (found.in_memory ? DW_OP_breg0 : DW_OP_reg0));
	}
	// A piece that is optimised out has no operation before it.
	for (size_t i = 0, start = 0, offset = 0; i < len && offset < LARGEST_IN_REGISTERS; i++) {
		if (ops[i].atom != DW_OP_piece)
			continue;
		bool fills = ops[i].number == EIGHTBYTE ||
			     offset + ops[i].number == tw_type_size(out->type);
		if (i == start + 1 && offset % EIGHTBYTE == 0 && fills)
			found.registers[offset / EIGHTBYTE] =
				argument_register(ops[start].atom - DW_OP_reg0);
		offset += ops[i].number;
		start = i + 1;
	}
	if (found.registers[0] == TW_CALL_NO_REGISTER && found.registers[1] == TW_CALL_NO_REGISTER)
		return;
	// LLVM 14 drops an unused argument, or half of one, and leaves no other sign of it.
	state->unknown |= !out->missing && contradicts(&found, out);
	// Pieces may leave out members that the function does not use, which the ABI still places.
	if (len == 1 || out->missing || state->unknown)
		*out = found;
}

static struct tw_parameter place_parameter(struct tw_image *image, Dwarf_Die die, uint64_t entry,
					   struct abi_state *state)
{
	struct tw_parameter parameter = describe(dwarf_diename(&die), die);
	place_by_abi(image, state, &parameter);
	Dwarf_Attribute location;
	Dwarf_Op *ops;
	size_t len;
	if (!dwarf_attr(&die, DW_AT_location, &location))
		parameter.missing = "is optimised out";
	else if (dwarf_getlocation_addr(&location, entry, &ops, &len, 1) == 1 && len)
		place_by_location(ops, len, state, &parameter);
	return parameter;
}

struct function_search {
	uint64_t entry;
	bool in_functions; // where gcc puts lambdas and nested functions
	Dwarf_Die found;
};

static bool visit_function(void *context, Dwarf_Die *die, size_t depth)
{
	(void)depth;
	struct function_search *search = context;
	if (search->found.addr)
		return false;
	if (dwarf_tag(die) != DW_TAG_subprogram)
		return search->in_functions || dwarf_tag(die) == DW_TAG_namespace ||
		       tw_type_is_record(*die);
	if (dwarf_haspc(die, search->entry) == 1)
		search->found = *die;
	return search->in_functions;
}

// A compiler may drop or split the parameters of a function whose callers it all sees. gcc then
// names the copy "f.isra.0" or the like, and clang marks it as not to be called.
static bool may_break_abi(struct tw_image *image, Dwarf_Die function, uint64_t entry)
{
	uint32_t count, symbol = tw_image_symbol_at(image, entry);
	const struct tw_symbol *symbols = tw_image_symbols(image, &count);
	const char *suffix = symbol < count ? strchr(symbols[symbol].name, '.') : NULL;
	return (suffix && strncmp(suffix, ".lto_priv", strlen(".lto_priv")) != 0) ||
	       tw_die_number(function, DW_AT_calling_convention, DW_CC_normal) != DW_CC_normal;
}

bool tw_signature_read(struct tw_image *image, uint64_t entry, struct tw_signature *out)
{
	uint64_t end;
	struct tw_compile_unit *unit = tw_units_find(tw_image_units(image), entry, &end);
	if (!unit)
		return false;
	Dwarf_Die root = tw_unit_contents(image, unit), child;
	struct function_search search = { .entry = entry };
	tw_walk_dies(&root, visit_function, &search);
	search.in_functions = true;
	if (!search.found.addr)
		tw_walk_dies(&root, visit_function, &search);
	int language = dwarf_srclang(&root);
	if (!search.found.addr || language == DW_LANG_Mips_Assembler || language == DW_LANG_Go)
		return false;
	struct abi_state state = { .unknown = may_break_abi(image, search.found, entry),
				   .only_scalars = language == DW_LANG_Rust };
	out->result = place_result(image, search.found, &state);
	for (int status = dwarf_child(&search.found, &child); status == 0;
	     status = dwarf_siblingof(&child, &child)) {
		state.unknown |= dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack;
		if (dwarf_tag(&child) != DW_TAG_formal_parameter)
			continue;
		struct tw_parameter parameter = place_parameter(image, child, entry, &state);
		if (!tw_vec_push(&out->parameters, parameter))
			return false;
	}
	return true;
}
