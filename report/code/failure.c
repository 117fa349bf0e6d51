/* failure.c: follows code to its first call, and looks the callee up among those that report a
 * failed check. */
#include "report/code/failure.h"

#include "base/cleanup.h"
#include "base/vec.h"
#include "image/demangle.h"
#include "image/instruction.h"

#include <fnmatch.h>
#include <string.h>

// Enough to lay out the arguments of a formatted panic without optimisation.
enum { MAX_INSTRUCTIONS = 64 };

// Globs of demangled names. The first that matches counts.
static const struct {
	const char *kind, *pattern;
} reporters[] = {
	{ "bounds", "core::panicking::panic_bounds_check" },
	{ "bounds", "core::slice::*_fail" },
	{ "bounds", "core::str::*_fail" },
	{ "bounds", "std::__throw_out_of_range*" },
	{ "bounds", "__chk_fail" },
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
	{ "abort", "abort" },
	{ "abort", "std::process::abort" },
	{ "abort", "std::terminate()" },
};

static const char *kind_reported_by(const char *name)
{
	size_t len = tw_name_unversioned_len(name);
	tw_cleanup(tw_free) char *plain = tw_demangle(name, len);
	if (!plain)
		plain = strndup(name, len);
	for (size_t i = 0; plain && i < TW_COUNT(reporters); i++)
		if (fnmatch(reporters[i].pattern, plain, 0) == 0)
			return reporters[i].kind;
	return NULL;
}

static const struct tw_symbol *symbol_at(struct tw_image *image, uint64_t address)
{
	uint32_t index = tw_image_symbol_at(image, address);
	return index == TW_NO_SYMBOL ? NULL : &tw_image_symbols(image, NULL)[index];
}

static const char *function_at(struct tw_image *image, uint64_t address)
{
	const struct tw_symbol *symbol = symbol_at(image, address);
	return symbol && symbol->address == address ? symbol->name : NULL;
}

// The function that an instruction names, directly or through the GOT.
static const char *function_named(const struct tw_disassembler *disassembler,
				  struct tw_image *image, uint64_t address, bool *traps)
{
	struct tw_disassembled insn;
	tw_disassemble(disassembler, image, address, &insn);
	*traps = insn.traps;
	if (insn.slot)
		return tw_image_function_in_slot(image, insn.slot);
	return insn.pointer ? function_at(image, insn.pointer) : NULL;
}

struct tw_failure tw_failure_from(const struct tw_disassembler *disassembler,
				  struct tw_image *image, uint64_t address)
{
	const char *loaded = NULL; // unoptimised Rust calls through a register
	struct tw_instruction insn;
	for (size_t i = 0; i < MAX_INSTRUCTIONS && tw_image_instruction(image, address, &insn);
	     i++) {
		bool traps = false;
		const char *callee = NULL;
		if (insn.kind == TW_INSN_PLAIN || insn.kind == TW_INSN_INDIRECT_CALL) {
			const char *named = function_named(disassembler, image, address, &traps);
			callee = loaded = named ? named : loaded;
		} else if (insn.kind == TW_INSN_CALL) {
			callee = function_at(image, insn.target);
		} else if (insn.kind != TW_INSN_JUMP) {
			break;
		}
		if (traps)
			return (struct tw_failure){ "trap", address };
		if (insn.kind == TW_INSN_CALL || insn.kind == TW_INSN_INDIRECT_CALL)
			return (struct tw_failure){ callee ? kind_reported_by(callee) : NULL,
						    address };
		address = insn.kind == TW_INSN_JUMP ? insn.target : address + insn.len;
	}
	return (struct tw_failure){ 0 };
}
