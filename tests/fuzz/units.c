/* units.c: the input is a duration, a size or a count, as someone typed it. */
#include "base/units.h"
#include "base/cleanup.h"
#include "tests/fuzz/harness.h"

#include <inttypes.h>

static void require_clear(const struct tw_error *err)
{
	tw_fuzz_require(err->code == TW_USAGE && *err->cause);
}

// What is accepted can be written out exactly, and then reads as the same.
static void check_duration(const char *text)
{
	struct tw_duration duration, again;
	struct tw_error err = { 0 };
	if (!tw_parse_duration(text, &duration, &err)) {
		require_clear(&err);
		return;
	}
	tw_fuzz_require(duration.value >= 0 && *tw_show_time(duration.value, duration.unit).text);
	char exact[TW_DECIMAL_MAX + sizeof("insn")];
	stpcpy(tw_put_time(exact, duration.value), duration.unit == TW_UNIT_NS ? "ns" : "insn");
	tw_fuzz_require(tw_parse_duration(exact, &again, &err));
	tw_fuzz_require(again.value == duration.value && again.unit == duration.unit);
}

static void check_number(const char *text,
			 bool (*parse)(const char *, uint64_t *, struct tw_error *))
{
	uint64_t number, again;
	struct tw_error err = { 0 };
	if (!parse(text, &number, &err)) {
		require_clear(&err);
		return;
	}
	tw_fuzz_require(*tw_show_size(number).text && *tw_show_count(number).text);
	char exact[TW_DECIMAL_MAX];
	snprintf(exact, sizeof(exact), "%" PRIu64, number);
	tw_fuzz_require(parse(exact, &again, &err) && again == number);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	tw_cleanup(tw_free) char *text = strndup(len ? (const char *)data : "", len);
	tw_fuzz_require(text);
	check_duration(text);
	check_number(text, tw_parse_size);
	check_number(text, tw_parse_count);
	return 0;
}
