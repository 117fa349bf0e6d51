/* failure.c: follows code to its first call, and looks the callee up among known handlers. */
#include "analysis/code/failure.h"

#include "base/cleanup.h"
#include "base/vec.h"
#include "image/instruction.h"
#include "image/symbols/demangle.h"

#include <fnmatch.h>
#include <string.h>

// Enough to lay out the arguments of a formatted panic without optimisation.
enum { MAX_INSTRUCTIONS = 64 };

// Globs of demangled names. The first that matches counts.
static const struct {
	const char *kind, *pattern;
} handlers[] = {
	{ "bounds", "core::panicking::panic_bounds_check" },
	{ "bounds", "core::slice::*_fail" },
	{ "bounds", "core::str::*_fail" },
	{ "bounds", "std::__throw_out_of_range*" },
	{ "bounds", "__chk_fail" },
	{ "bounds", "runtime.panicBounds" },
	{ "bounds", "runtime.panicIndex*" },
	{ "bounds", "runtime.panicSlice*" },
	{ "bounds", "runtime.panicExtend*" },
	{ "bounds", "runtime.panicunsafe*" },
	{ "overflow", "runtime.panicshift" },
	{ "division", "runtime.panicdivide" },
	{ "unwrap", "runtime.panicdottype*" },
	{ "overflow", "core::panicking::panic_const::*_overflow" },
	{ "overflow", "core::num::*overflow_panic::*" },
	{ "division", "core::panicking::panic_const::*_by_zero" },
	{ "unwrap", "core::*::unwrap_failed" },
	{ "unwrap", "core::*::expect_failed" },
	{ "unwrap", "std::__throw_bad_optional_access*" },
	{ "unwrap", "std::__throw_bad_variant_access*" },
	{ "borrow", "core::cell::panic_already_*" },
	{ "assert", "core::panicking::assert_failed*" },
	{ "assert", "__assert" },
	{ "assert", "__assert_*fail" },
	{ "assert", "std::__glibcxx_assert_fail*" },
	{ "assert", "std::__replacement_assert*" },
	{ "assert", "std::*__libcpp_verbose_abort*" },
	{ TW_STACK_PROTECTOR, "__stack_chk_fail*" },
	{ "allocation", "alloc::*::handle_*error" },
	{ "allocation", "alloc::*::capacity_overflow" },
	{ "allocation", "std::__throw_length_error*" },
	{ "allocation", "std::__throw_bad_a*" },
	{ "sanitizer", "__asan_report_*" },
	{ "sanitizer", "__ubsan_handle_*" },
	{ "panic", "core::panicking::panic*" },
	{ "panic", "std::panicking::begin_panic*" },
	{ "panic", "runtime.gopanic" },
	{ "abort", "runtime.throw" },
	{ "abort", "runtime.fatal" },
	{ "abort", "abort" },
	{ "abort", "std::process::abort" },
	{ "abort", "std::terminate()" },
};

static const char *kind_of_handler(const char *name)
{
	size_t len = tw_name_unversioned_len(name);
	tw_cleanup(tw_free) char *plain = tw_demangle(name, len);
	if (!plain)
		plain = strndup(name, len);
	for (size_t i = 0; plain && i < TW_COUNT(handlers); i++)
		if (fnmatch(handlers[i].pattern, plain, 0) == 0)
			return handlers[i].kind;
	return NULL;
}

static const char *function_at(struct tw_image *image, uint64_t address)
{
	uint32_t index = tw_image_symbol_at(image, address);
	const struct tw_symbol *symbols = tw_image_symbols(image, NULL);
	return index != TW_NO_SYMBOL && symbols[index].address == address ? symbols[index].name
									  : NULL;
}

// The target of the indirect call that ends `path`: the last function that any of its instructions
// names, by a GOT slot or a constant. Unoptimised Rust loads it into a register first.
static const char *indirect_callee(const struct tw_disassembler *disassembler,
				   struct tw_image *image, const uint64_t *path, size_t len)
{
	const char *name = NULL;
	struct tw_disassembled insn;
	for (size_t i = len;
	     !name && i-- > 0 && tw_disassemble(disassembler, image, path[i], &insn);) {
		if (insn.slot)
			name = tw_image_function_in_slot(image, insn.slot);
		else if (insn.pointer)
			name = function_at(image, insn.pointer);
		if (i == len - 1 && insn.loads)
			break;
	}
	return name;
}

struct tw_failure tw_failure_from(const struct tw_disassembler *disassembler,
				  struct tw_image *image, uint64_t address)
{
	uint64_t path[MAX_INSTRUCTIONS];
	size_t len = 0;
	struct tw_instruction insn = { 0 };
	while (len < MAX_INSTRUCTIONS && tw_image_instruction(image, address, &insn)) {
		path[len++] = address;
		if (insn.traps)
			return (struct tw_failure){ "trap", address };
		if (insn.kind != TW_INSN_PLAIN && insn.kind != TW_INSN_JUMP)
			break;
		address = insn.kind == TW_INSN_JUMP ? insn.target : address + insn.len;
	}
	const char *callee = NULL;
	if (insn.kind == TW_INSN_CALL)
		callee = function_at(image, insn.target);
	else if (insn.kind == TW_INSN_INDIRECT_CALL)
		callee = indirect_callee(disassembler, image, path, len);
	return (struct tw_failure){ callee ? kind_of_handler(callee) : NULL, address };
}
