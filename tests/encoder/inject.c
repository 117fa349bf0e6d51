#include "tests/encoder/inject.h"

#include <string.h>

bool tw_injection_parse(char *text, enum tw_injection_kind kind, struct tw_injection *out,
			struct tw_error *err)
{
	const char *where = strsep(&text, ","), *amount = strsep(&text, ",");
	if (!amount)
		return tw_fail(err, TW_USAGE, "give WHERE,AMOUNT[,N]", "%s has no amount", where);
	*out = (struct tw_injection){ .kind = kind, .before = !strncmp(where, "before:", 7) };
	if (!strncmp(where, "0x", 2))
		out->address = strtoull(where, NULL, 16);
	else
		out->function = out->before ? where + 7 : where;

	struct tw_duration duration = { 0 };
	uint64_t branches = 0;
	if (kind == TW_INJECT_OVERFLOW ? !tw_parse_count(amount, &branches, err)
				       : !tw_parse_duration(amount, &duration, err))
		return false;
	out->amount = (double)branches + (double)duration.value / TW_TIME_SCALE;
	return !text || tw_parse_count(text, &out->nth, err);
}

static bool enters(const struct tw_script_step *step, const char *function)
{
	unsigned kind = step->branch.kind;
	// The first call of a region was made before the recording began.
	if (kind != TW_BRANCH_CALL && kind != TW_BRANCH_JUMP && kind != TW_BRANCH_RESUME)
		return false;
	struct tw_location target = tw_view_locate(step->view, step->branch.to);
	uint32_t count, index = target.image ? tw_image_symbol_at(target.image, target.address)
					     : TW_NO_SYMBOL;
	if (index == TW_NO_SYMBOL)
		return false;
	const struct tw_symbol *symbol = &tw_image_symbols(target.image, &count)[index];
	return symbol->address == target.address && symbol->kind == TW_SYMBOL_FUNCTION &&
	       tw_image_symbol_matches(target.image, index, function);
}

static bool is_at(const struct tw_injection *injection, const struct tw_script_step *previous,
		  const struct tw_script_step *step)
{
	if (!step->branch.instructions)
		return false;
	if (injection->function)
		return enters(injection->before ? step : previous, injection->function);
	struct tw_location start = tw_view_locate(step->view, previous->branch.to);
	return start.image &&
	       injection->address - start.address <= step->branch.from - previous->branch.to;
}

bool tw_injection_fires(struct tw_injection *injection, const struct tw_script_step *previous,
			const struct tw_script_step *step)
{
	return is_at(injection, previous, step) &&
	       (++injection->hits == injection->nth || !injection->nth);
}
