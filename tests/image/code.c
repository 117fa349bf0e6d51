/* code.c: what instructions do to the stack, and images that are made of bytes. */
#include "base/cleanup.h"
#include "base/vec.h"
#include "image/elf/build_id.h"
#include "image/image.h"
#include "tests/support/unit.h"

#include <elf.h>
#include <sys/auxv.h>

#define CODE(bytes) (const uint8_t *)(bytes), sizeof(bytes) - 1

TEST(instructions_are_classified_as_the_manual_describes_them)
{
	static const struct {
		const uint8_t *code;
		size_t len;
		struct tw_instruction is;
	} cases[] = {
		{ CODE("\x4c\x89\xc4"), { .loads_sp = true } },           // mov %r8,%rsp
		{ CODE("\x48\x8b\xa2\xa0\0\0\0"), { .loads_sp = true } }, // mov 0xa0(%rdx),%rsp
		{ CODE("\x48\x94"), { .loads_sp = true } },               // xchg %rax,%rsp
		{ CODE("\x5c"), { .loads_sp = true } },                   // pop %rsp
		{ CODE("\x41\x5c"), { 0 } },                              // pop %r12
		{ CODE("\x48\x89\xec"), { 0 } },                          // mov %rbp,%rsp
		{ CODE("\x48\x8d\x64\x24\x08"), { 0 } },                  // lea 8(%rsp),%rsp
		{ CODE("\x48\x89\x04\x24"), { .writes_top = true } },     // mov %rax,(%rsp)
		{ CODE("\x51"), { .writes_top = true } },                 // push %rcx
		{ CODE("\x48\x89\x44\x24\x08"), { 0 } },                  // mov %rax,8(%rsp)
		{ CODE("\x48\x8b\x04\x24"), { 0 } },                      // mov (%rsp),%rax
		{ CODE("\xf0\x48\x83\x0c\x24\0"), { 0 } },                // lock or $0,(%rsp)
		{ CODE("\xf3\xa4"), { .repeats = true } },                // rep movsb
		{ CODE("\xf3\x90"), { 0 } },                              // pause
		{ CODE("\xf3\x0f\x1e\xfa"), { .is_filler = true } },      // endbr64
		{ CODE("\xc7\xf8\0\0\0\0"), { 0 } },                      // xbegin
		{ CODE("\xc6\xf8\0"), { 0 } },                            // xabort
		{ CODE("\xf3\xc3"), { .kind = TW_INSN_RETURN } },         // repz ret
		{ CODE("\xcb"), { .kind = TW_INSN_FAR } },                // lret
		{ CODE("\xff\x28"), { .kind = TW_INSN_FAR } },            // ljmp *(%rax)
		{ CODE("\x48\xcf"), { .kind = TW_INSN_FAR } },            // iretq
		{ CODE("\x0f\x05"), { .kind = TW_INSN_SYSCALL } },        // syscall
		{ CODE("\x0f\x34"), { .kind = TW_INSN_SYSCALL } },        // sysenter
		{ CODE("\xcd\x80"), { .kind = TW_INSN_SOFT_INT } },       // int $0x80
		{ CODE("\xe3\xfe"), { .kind = TW_INSN_CONDITIONAL, .target = 64 } }, // jrcxz .
	};
	for (size_t i = 0; i < TW_COUNT(cases); i++) {
		struct tw_instruction got, is = cases[i].is;
		assert_false(tw_instruction_decode(cases[i].code, cases[i].len - 1, 64, 64, &got));
		assert_true(tw_instruction_decode(cases[i].code, cases[i].len, 64, 64, &got));
		if (got.len != cases[i].len || got.kind != is.kind || got.target != is.target ||
		    got.repeats != is.repeats || got.loads_sp != is.loads_sp ||
		    got.writes_top != is.writes_top || got.is_filler != is.is_filler)
			fail_msg("case %zu", i);
	}
}

TEST(bare_code_is_split_where_it_is_called)
{
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	assert_ok(tw_image_open_bytes("raw", CODE("\xe8\x01\0\0\0\xc3\x90\xc3"), &image, &err));
	assert_int_equal(tw_image_bias(image, 0x5002, 2), 0x5000);
	size_t len;
	assert_int_equal(*tw_image_code(image, 6, &len), 0x90);
	assert_int_equal(len, 2);
	assert_null(tw_image_code(image, 8, &len));
	assert_string_equal(tw_image_symbol_name(image, tw_image_symbol_at(image, 5)), "raw+0x0");
	assert_string_equal(tw_image_symbol_name(image, tw_image_symbol_at(image, 7)), "raw+0x6");
	assert_int_equal(tw_image_symbol_at(image, 8), TW_NO_SYMBOL);
}

TEST(the_vdso_has_its_functions)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	size_t len = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	assert_ok(tw_image_open_bytes("[vdso]", header, len, &image, &err));
	uint32_t count, found = 0;
	tw_image_symbols(image, &count);
	for (uint32_t i = 0; i < count; i++)
		found += tw_image_symbol_matches(image, i, "__vdso_clock_gettime");
	assert_int_equal(found, 1);
}

TEST(the_cache_is_laid_out_as_perf_does_it)
{
	struct tw_build_id id = { 3, { 0xab, 0x0c, 0xde } }, padded = id;
	padded.len = 20;
	assert_true(tw_build_id_equal(id, padded));
	assert_false(tw_build_id_equal((struct tw_build_id){ 0 }, (struct tw_build_id){ 0 }));
	unsetenv("PERF_BUILDID_DIR");
	setenv("HOME", "/home/me", true);
	tw_cleanup(tw_free) char *path = tw_cache_path(NULL, id, "elf");
	assert_string_equal(path, "/home/me/.debug/.build-id/ab/0cde/elf");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(instructions_are_classified_as_the_manual_describes_them),
		cmocka_unit_test(bare_code_is_split_where_it_is_called),
		cmocka_unit_test(the_vdso_has_its_functions),
		cmocka_unit_test(the_cache_is_laid_out_as_perf_does_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
