/* packets.c: finding PSBs, in bytes that end where readable memory does. */
#include "recording/format/packets.h"
#include "tests/support/unit.h"

#include <sys/mman.h>

#define PSB "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82"

TEST(a_psb_is_found_at_any_offset_without_reading_past_the_end)
{
	enum { PAGE = 4096 };
	uint8_t *page =
		mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_int_equal(mprotect(page + PAGE, PAGE, PROT_NONE), 0);
	for (size_t len = 0; len < 130; len++) {
		uint8_t *bytes = page + PAGE - len;
		for (size_t at = 0; at <= len; at++) {
			bool fits = len - at >= TW_PSB_BYTES;
			memset(bytes, 0, len);
			memcpy(bytes + at, PSB, fits ? TW_PSB_BYTES : len - at);
			assert_int_equal(tw_find_psb(bytes, len), fits ? at : len);
			assert_ptr_equal(tw_last_psb(bytes, len), fits ? bytes + at : NULL);
		}
	}
	munmap(page, 2 * PAGE);
}

TEST(a_packet_that_ends_like_a_psb_does_not_hide_the_next_one)
{
	// A TIP with the 16-bit address 0x8202, then PSB, TSC 7, PSBEND and TSC 9.
	static const uint8_t trace[] = "\x2d\2\x82" PSB "\x19\7\0\0\0\0\0\0"
				       "\2\x23"
				       "\x19\x09\0\0\0\0\0\0";
	size_t len = sizeof(trace) - 1;
	assert_int_equal(tw_find_psb(trace, len), 3);
	struct tw_packet_summary all = tw_summarize_packets(trace, len);
	assert_int_equal(all.first_tsc, 7);
	assert_int_equal(all.last_tsc, 9);
	struct tw_packet_summary header = tw_summarize_psb(trace + 3, len - 3);
	assert_true(header.psbend);
	assert_int_equal(header.last_tsc, 7);
	assert_false(tw_summarize_psb(trace + 3, TW_PSB_BYTES + 9).psbend);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_psb_is_found_at_any_offset_without_reading_past_the_end),
		cmocka_unit_test(a_packet_that_ends_like_a_psb_does_not_hide_the_next_one),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
