/* kernel_copy.c: which parts of the kernel's memory and symbols --kernel keeps. */
#include "collector/kernel/copy.h"
#include "tests/support/unit.h"

#include <string.h>

#define TEXT 0xffffffff81000000
#define MODULES 0xffffffffc0000000
enum { PAGE = 4096, TEXT_PAGES = 4, MODULE_PAGES = 12 };

// In the kernel proper, two pages of text, one of data and one of freed start-up code. Among the
// modules: 0 thunks, 1 unmapped, 2 to 5 a module, 6 unmapped, 7 and 8 a BPF function, 9 the unused
// rest of its pack, 10 freed start-up code, 11 data.
static const char kallsyms[] = "0000000000001000 A cpu_number\n"
			       "ffffffff81000000 T _stext\n"
			       "ffffffff81000100 T vfs_write\n"
			       "ffffffff81002000 T _etext\n"
			       "ffffffff81002000 D secret_key\n"
			       "ffffffff81003000 T start_kernel\n"
			       "ffffffffc0002000 t ext4_first\t[ext4]\n"
			       "ffffffffc0002f00 t ext4_last\t[ext4]\n"
			       "ffffffffc0005000 d ext4_key\t[ext4]\n"
			       "ffffffffc000a000 t ext4_init\t[ext4]\n"
			       "ffffffffc0007f00 t bpf_prog_1\t[bpf]\n";
static const char modules[] = "ext4 16384 3 jbd2, Live 0xffffffffc0002000 (E)\n";

static void put_call(uint8_t *text, size_t at, uint64_t target)
{
	int32_t distance = (int32_t)(target - (TEXT + at + 5));
	text[at] = 0xe8;
	memcpy(text + at + 1, &distance, sizeof(distance));
}

static struct tw_running_kernel make_kernel(void)
{
	static uint8_t memory[TEXT_PAGES + MODULE_PAGES][PAGE];
	uint8_t(*area)[PAGE] = memory + TEXT_PAGES;
	for (size_t i = 0; i < TW_COUNT(memory); i++)
		memset(memory[i], 0x50 + (int)i, PAGE);
	memset(area[0], 0xcc, PAGE);
	memcpy(area[0] + 32, (uint8_t[]){ 0x41, 0xff, 0xe3 }, 3);
	memset(area[1], 0, PAGE);
	memset(area[6], 0, PAGE);
	memset(area[9], 0xcc, PAGE);
	put_call(memory[0], 0x100, MODULES + 32);
	put_call(memory[0], 0x200, MODULES + 11 * PAGE); // bytes that only look like a call
	struct tw_running_kernel kernel = { .kcore = tmpfile() };
	assert_true(tw_write_all(fileno(kernel.kcore), memory, sizeof(memory)));
	assert_true(tw_vec_push(&kernel.segments,
				(struct tw_segment){ TEXT, 0, TEXT_PAGES * PAGE, true }));
	assert_true(
		tw_vec_push(&kernel.segments, (struct tw_segment){ MODULES, TEXT_PAGES * PAGE,
								   MODULE_PAGES * PAGE, true }));
	return kernel;
}

TEST(only_code_and_its_symbols_are_kept)
{
	struct tw_running_kernel kernel = make_kernel();
	struct tw_kallsyms symbols = { 0 };
	struct tw_kernel_copy copy = { 0 };
	tw_segments kept = { 0 };
	struct tw_error err;
	assert_true(tw_kallsyms_parse("", tw_cursor_over(kallsyms, strlen(kallsyms)),
				      tw_cursor_over(modules, strlen(modules)), &symbols, &err));
	assert_true(tw_kernel_copy_make(&kernel, &symbols, &copy, &err));
	const struct tw_buffer *text = &copy.files[TW_KCORE_TEXT];
	assert_true(tw_kcore_segments("", tw_cursor_over(text->data, text->len), text->len, &kept,
				      &err));

	const uint64_t expected[][2] = {
		{ TEXT, 2 }, { MODULES, 1 }, { MODULES + 2 * PAGE, 2 }, { MODULES + 7 * PAGE, 2 }
	};
	assert_int_equal(kept.len, TW_COUNT(expected));
	for (size_t i = 0; i < kept.len; i++) {
		uint8_t original[2 * PAGE];
		assert_int_equal(kept.items[i].address, expected[i][0]);
		assert_int_equal(kept.items[i].size, expected[i][1] * PAGE);
		assert_true(tw_running_kernel_read(&kernel, expected[i][0], original,
						   kept.items[i].size));
		assert_memory_equal(text->data + kept.items[i].offset, original,
				    kept.items[i].size);
	}
	assert_string_equal(copy.files[TW_KCORE_KALLSYMS].data,
			    "ffffffff81000000 T _stext\n"
			    "ffffffff81000100 T vfs_write\n"
			    "ffffffff81002000 T _etext\n"
			    "ffffffffc0002000 t ext4_first\t[ext4]\n"
			    "ffffffffc0002f00 t ext4_last\t[ext4]\n"
			    "ffffffffc0007f00 t bpf_prog_1\t[bpf]\n"
			    "ffffffffc0000020 t __x86_indirect_its_thunk\n");
	assert_string_equal(copy.files[TW_KCORE_MODULES].data,
			    "ext4 16384 0 - Live 0xffffffffc0002000\n");
	tw_vec_free(&kept);
	tw_kernel_copy_free(&copy);
	tw_kallsyms_free(&symbols);
	tw_running_kernel_close(&kernel);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(only_code_and_its_symbols_are_kept) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
