#include "base/units.h"

#include "base/digits.h"
#include "base/vec.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

struct unit_suffix {
	const char *words; // separated by spaces
	uint64_t scale;
	enum tw_unit unit;
};

#define NS ((uint64_t)TW_TIME_SCALE)

static const struct unit_suffix duration_suffixes[] = {
	{ "ps", NS / 1000, TW_UNIT_NS },
	{ "ns nsec nanosecond nanoseconds", NS, TW_UNIT_NS },
	// The micro sign and the Greek letter look alike, and keyboards differ in which they give.
	{ "us \u00b5s \u03bcs usec microsecond microseconds", NS * 1000, TW_UNIT_NS },
	{ "ms msec millisecond milliseconds", NS * 1000000, TW_UNIT_NS },
	{ "s sec secs second seconds", NS * 1000000000, TW_UNIT_NS },
	{ "m min mins minute minutes", NS * 60000000000, TW_UNIT_NS },
	{ "h hour hours", NS * 3600000000000, TW_UNIT_NS },
	{ "insn insns instruction instructions", NS, TW_UNIT_INSTRUCTIONS },
	{ 0 },
};

static const struct unit_suffix size_suffixes[] = {
	{ .words = " b byte bytes", .scale = 1 },     { .words = "k kb kib", .scale = 1ULL << 10 },
	{ .words = "m mb mib", .scale = 1ULL << 20 }, { .words = "g gb gib", .scale = 1ULL << 30 },
	{ .words = "t tb tib", .scale = 1ULL << 40 }, { 0 },
};

// A parsed number, whose value is digits / divisor, and the word after it.
struct quantity {
	unsigned __int128 digits;
	uint64_t divisor;
	const char *word;
	size_t word_len;
};

// No-break spaces come with text that was pasted from a page.
static const char *skip_spaces(const char *text)
{
	for (;;) {
		if (isspace((unsigned char)*text))
			text++;
		else if (!strncmp(text, "\u00a0", 2))
			text += 2;
		else if (!strncmp(text, "\u202f", 3))
			text += 3;
		else
			return text;
	}
}

// A comma between digits is taken only where it cannot be a decimal comma.
static bool separates_thousands(const char *at, bool commas)
{
	return (*at == '_' || (*at == ',' && commas)) && strspn(at + 1, "0123456789") == 3;
}

static bool split(const char *text, bool commas, struct quantity *out)
{
	*out = (struct quantity){ .divisor = 1 };
	bool fraction = false;
	size_t digits = 0;
	for (text = skip_spaces(text);; text++) {
		if (isdigit((unsigned char)*text)) {
			if (fraction && out->divisor >= 1000000000000000ULL)
				continue;
			// Saturates far above the valid range, so that any number of digits is
			// refused later.
			out->digits = TW_MIN(out->digits * 10 + (*text - '0'),
					     (unsigned __int128)1 << 120);
			out->divisor *= fraction ? 10 : 1;
			digits++;
		} else if (*text == '.' && !fraction) {
			fraction = true;
		} else if (!digits || fraction || !separates_thousands(text, commas)) {
			break;
		}
	}
	out->word = skip_spaces(text);
	while (out->word[out->word_len] &&
	       skip_spaces(out->word + out->word_len) == out->word + out->word_len)
		out->word_len++;
	return digits && !*skip_spaces(out->word + out->word_len);
}

static const struct unit_suffix *find_suffix(const struct unit_suffix *suffix,
					     const struct quantity *typed)
{
	for (; suffix->words; suffix++) {
		for (const char *word = suffix->words; *word;) {
			size_t len = strcspn(word, " ");
			if (len == typed->word_len && !strncasecmp(word, typed->word, len))
				return suffix;
			word += len + (word[len] != '\0');
		}
	}
	return NULL;
}

static bool scale(const char *text, const struct quantity *typed, uint64_t factor, uint64_t *out,
		  struct tw_error *err)
{
	unsigned __int128 value;
	if (__builtin_mul_overflow(typed->digits, factor, &value) ||
	    value / typed->divisor >= INT64_MAX)
		return tw_fail(err, TW_USAGE, "give a smaller value", "'%s' is too large", text);
	*out = (value + typed->divisor / 2) / typed->divisor;
	return true;
}

bool tw_parse_duration(const char *text, struct tw_duration *out, struct tw_error *err)
{
	const char *remedy = "write a number and a unit, as in 50us, 1.5ms, 2s or 500insn";
	struct quantity typed;
	bool valid = split(text, true, &typed);
	if (valid && !typed.word_len)
		return tw_fail(err, TW_USAGE, remedy, "'%s' has no unit", text);
	const struct unit_suffix *suffix = valid ? find_suffix(duration_suffixes, &typed) : NULL;
	if (!suffix)
		return tw_fail(err, TW_USAGE, remedy, "'%s' is not a duration", text);
	if (suffix->unit == TW_UNIT_NS && strchr(text, ','))
		return tw_fail(err, TW_USAGE, "leave the comma out, or write a decimal point",
			       "the comma in '%s' could be a decimal comma or not", text);
	uint64_t value;
	if (!scale(text, &typed, suffix->scale, &value, err))
		return false;
	*out = (struct tw_duration){ (tw_time)value, suffix->unit };
	return true;
}

bool tw_parse_size(const char *text, uint64_t *out, struct tw_error *err)
{
	struct quantity typed;
	const struct unit_suffix *suffix =
		split(text, false, &typed) ? find_suffix(size_suffixes, &typed) : NULL;
	if (!suffix)
		return tw_fail(err, TW_USAGE, "write a size as in 64K, 4M or 1.5G",
			       "'%s' is not a size", text);
	return scale(text, &typed, suffix->scale, out, err);
}

bool tw_parse_count(const char *text, uint64_t *out, struct tw_error *err)
{
	struct quantity typed;
	if (!split(text, true, &typed) || typed.word_len || strchr(text, '.'))
		return tw_fail(err, TW_USAGE, "write a whole number, as in 0 or 1000",
			       "'%s' is not a count", text);
	return scale(text, &typed, 1, out, err);
}

bool tw_parse_percent(const char *text, double *fraction, struct tw_error *err)
{
	size_t len = strspn(text, "0123456789.");
	char *end;
	*fraction = strtod(text, &end) / 100;
	const char *rest = end + strspn(end, " ");
	if (len && end == text + len && (!*rest || !strcmp(rest, "%")))
		return true;
	return tw_fail(err, TW_USAGE, "write it as in 10, 2.5 or 10%", "'%s' is not a percentage",
		       text);
}

bool tw_duration_in(struct tw_duration duration, enum tw_unit unit, tw_time *out,
		    struct tw_error *err)
{
	*out = duration.value;
	if (duration.unit == unit || !duration.value)
		return true;
	bool timed = unit == TW_UNIT_NS;
	return tw_fail(err, TW_USAGE,
		       timed ? "give a time, as in 50us" : "give a count, as in 500insn",
		       "%s does not apply: the clock here counts %s",
		       tw_show_time(duration.value, duration.unit).text,
		       timed ? "nanoseconds" : "instructions");
}

tw_time tw_time_round(double time)
{
	if (fabs(time) < (double)TW_TIME_MAX)
		return llround(time);
	return time < 0 ? -TW_TIME_MAX : TW_TIME_MAX;
}

const char *tw_unit_name(enum tw_unit unit)
{
	return unit == TW_UNIT_NS ? "ns" : "instructions";
}

// Three significant digits, rounded as printf does.
static inline char *put_significant(char *out, double value)
{
	static const double scales[] = { 1, 10, 100 };
	double size = fabs(value);
	unsigned decimals = size == 0 ? 0 : (size < 99.95) + (size < 9.995);
	// Adding so large a number leaves no bits for a fraction. What looks like a tie may be
	// none, but a long double holds the product exactly.
	double scaled = size * scales[decimals], rounded = scaled + 0x1p52 - 0x1p52;
	if (fabs(scaled - rounded) == 0.5)
		rounded = (double)((long double)size * scales[decimals] + 0x1p63L - 0x1p63L);
	*out = '-';
	out += value < 0;
	if (!decimals)
		return tw_put_decimal(out, (int64_t)rounded);
	uint32_t digits = tw_three_digits((int32_t)rounded), shift = 8 * (3 - decimals);
	uint32_t whole = digits & ((1U << shift) - 1);
	digits = whole | (uint32_t)'.' << shift | (digits - whole) << 8;
	return mempcpy(out, &digits, sizeof(digits));
}

char *tw_put_shown_time(char *out, tw_time time, bool of_instructions)
{
	uint64_t size = time < 0 ? -(uint64_t)time : (uint64_t)time;
	double value = (double)time / TW_TIME_SCALE;
	if (of_instructions) {
		*out = '-';
		out = size % NS && size < 100 * NS
			      ? put_significant(out, value)
			      : tw_put_count(out + (time < 0), (size + NS / 2) / NS);
		return mempcpy(out, " insn", strlen(" insn"));
	}
	static const struct {
		char text[7];
		uint8_t len;
	} units[] = { { " ns", 3 }, { " \u00b5s", 4 }, { " ms", 3 }, { " s", 2 } };
	size_t step = 0;
	for (; step + 1 < TW_COUNT(units) && fabs(value) >= 999.5; step++)
		value /= 1000;
	out = put_significant(out, value);
	memcpy(out, units[step].text, 4);
	return out + units[step].len;
}

struct tw_shown tw_show_time(tw_time time, enum tw_unit unit)
{
	struct tw_shown shown;
	*tw_put_shown_time(shown.text, time, unit == TW_UNIT_INSTRUCTIONS) = '\0';
	return shown;
}

struct tw_shown tw_show_size(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	size_t step = 0;
	while (step + 1 < TW_COUNT(units) && bytes >> (10 * step) >= 1024)
		step++;
	uint64_t one = 1ULL << (10 * step);
	struct tw_shown shown;
	char *end = bytes % one ? put_significant(shown.text, (double)bytes / (double)one)
				: tw_put_decimal(shown.text, bytes / one);
	stpcpy(stpcpy(end, " "), units[step]);
	return shown;
}

char *tw_put_count(char *out, uint64_t count)
{
	uint32_t groups[6];
	size_t len = 0;
	for (; count >= 1000; count /= 1000)
		groups[len++] = count % 1000;
	for (out = tw_put_decimal(out, count); len--;) {
		*out = ',';
		out = tw_put_three_digits(out + 1, groups[len]);
	}
	return out;
}

struct tw_shown tw_show_count(uint64_t count)
{
	struct tw_shown shown;
	*tw_put_count(shown.text, count) = '\0';
	return shown;
}

// CSV output spends most of its time here, so digits are made in pairs, from the right.
char *tw_put_decimal(char *out, uint64_t value)
{
#define TEN(tens) \
	tens "0" tens "1" tens "2" tens "3" tens "4" tens "5" tens "6" tens "7" tens "8" tens "9"
	static const char pairs[] = TEN("0") TEN("1") TEN("2") TEN("3") TEN("4") TEN("5") TEN("6")
		TEN("7") TEN("8") TEN("9");
#undef TEN
	size_t len = 1;
	for (uint64_t power = 10; len < 20 && value >= power; power *= 10)
		len++;
	char *at = out + len;
	for (; value >= 100; value /= 100) {
		at -= 2;
		memcpy(at, &pairs[value % 100 * 2], 2);
	}
	if (value >= 10)
		memcpy(out, &pairs[value * 2], 2);
	else
		*out = (char)('0' + value);
	return out + len;
}

char *tw_put_time(char *out, tw_time time)
{
	uint64_t size = time < 0 ? -(uint64_t)time : (uint64_t)time;
	if (time < 0)
		*out++ = '-';
	out = tw_put_decimal(out, size / NS);
	unsigned rest = size % NS;
	if (!rest)
		return out;
	out[0] = '.';
	out[1] = (char)('0' + rest / 100);
	out[2] = (char)('0' + rest / 10 % 10);
	out[3] = (char)('0' + rest % 10);
	return out + 2 + (rest % 100 != 0) + (rest % 10 != 0);
}
