#include "collector/triggers/values.h"

#include "base/cleanup.h"
#include "base/page.h"
#include "collector/ptrace/client.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/uio.h>

enum { LONGEST_STRING = 256 };

static void count_failure(struct tw_captured_expression *expression, const char *function,
			  const struct tw_error *why)
{
	// A function that has the parameter tells more than one that has not.
	bool is_better = why->code != TW_UNAVAILABLE && expression->why.code == TW_UNAVAILABLE;
	if (!expression->failed++ || is_better)
		tw_error_set(&expression->why, why->code, why->remedy, "in %.200s, %s", function,
			     why->cause);
}

// Go's debug info names registers that are not kept.
static bool check_language(const struct tw_site *site, const char *text, struct tw_error *why)
{
	size_t name = strcspn(text, ":");
	return !(site->roles & TW_SITE_GO) || (name == 3 && !strncmp(text, "ret", 3)) ||
	       (name == 4 && !strncmp(text, "arg", 3)) ||
	       tw_fail(why, TW_USAGE, "give arg0 to arg5, or ret",
		       "a Go function's parameters cannot be read by name");
}

bool tw_values_resolve(struct tw_values *values, struct tw_image *image, const tw_sites *sites,
		       struct tw_error *err)
{
	const tw_globs *captures = &values->session->options->captures;
	tw_vec_each(site, sites) {
		if (!captures->len || !(site->roles & (TW_SITE_CALL | TW_SITE_ENTRY)))
			continue;
		struct tw_resolved_function function = { .image = image, .entry = site->address };
		for (size_t i = 0; i < captures->len; i++) {
			struct tw_value_path *path = &function.paths[i];
			struct tw_error why;
			if (check_language(site, captures->items[i], &why) &&
			    tw_image_value_path(image, site->address, captures->items[i], path,
						&why) &&
			    (path->base != TW_CALL_RET || site->roles & TW_SITE_CALL ||
			     tw_fail(&why, TW_USAGE, "use --trigger",
				     "nothing has been returned when --trigger-entry fires"))) {
				values->expressions[i].resolved++;
				continue;
			}
			path->base = TW_CALL_NO_REGISTER;
			uint32_t symbol = tw_image_symbol_at(image, site->address);
			count_failure(&values->expressions[i], tw_image_symbol_name(image, symbol),
				      &why);
		}
		if (!tw_vec_push(&values->functions, function))
			return tw_fail_memory(err);
	}
	return true;
}

bool tw_values_check(struct tw_values *values, bool is_final, struct tw_error *err)
{
	const tw_globs *captures = &values->session->options->captures;
	if (is_final && captures->len && !values->functions.len)
		return tw_fail(err, TW_USAGE, "trigger on a function",
			       "--capture has nothing to read: a zone or a line has no parameters");
	for (size_t i = 0; is_final && i < captures->len; i++) {
		const struct tw_error *why = &values->expressions[i].why;
		if (!values->expressions[i].resolved)
			return tw_fail(err, why->code, why->remedy, "cannot capture %s: %s",
				       captures->items[i], why->cause);
	}
	for (size_t i = 0; i < captures->len; i++) {
		struct tw_captured_expression *expression = &values->expressions[i];
		if (!expression->failed || expression->reported)
			continue;
		expression->reported = true;
		tw_note(values->session->notes, "%s will be empty for %zu of %zu functions: %s%s%s",
			captures->items[i], expression->failed, values->functions.len,
			expression->why.cause, expression->resolved ? "" : "; ",
			expression->resolved ? "" : expression->why.remedy);
	}
	return true;
}

// Unlike /proc/PID/mem, process_vm_readv reads only what the program itself may, and no device.
static bool read_memory(const struct tw_task *task, uint64_t address, void *bytes, size_t len)
{
	struct iovec local = { bytes, len }, remote = { (void *)address, len };
	ssize_t got = process_vm_readv(task->tid, &local, 1, &remote, 1, 0);
	struct tw_error ignored;
	if (got < 0 && (errno == EPERM || errno == ENOSYS))
		return tw_tracee_read(task->process, address, bytes, len, &ignored);
	return got == (ssize_t)len;
}

// A string cannot pass for another expression's value: "|" is escaped, and so "\" is too.
static void add_string(const struct tw_task *task, uint64_t address, uint64_t capacity,
		       struct tw_buffer *out)
{
	char text[LONGEST_STRING + 1];
	size_t wanted = capacity ? TW_MIN(capacity, sizeof(text)) : sizeof(text);
	size_t got = TW_MIN(
		wanted, TW_PAGE_BYTES - address % TW_PAGE_BYTES); // the next page may not be mapped
	if (!read_memory(task, address, text, got))
		return;
	if (got < wanted && !memchr(text, 0, got) &&
	    read_memory(task, address + got, text + got, wanted - got))
		got = wanted;
	size_t len = strnlen(text, got);
	for (size_t i = 0; i < TW_MIN(len, LONGEST_STRING); i++)
		tw_buffer_format(out, text[i] == '|' || text[i] == '\\' ? "\\x%02x" : "%c",
				 text[i]);
	if (len > LONGEST_STRING || (len == got && got < wanted))
		tw_buffer_format(out, "...");
}

static void add_number(const struct tw_value_path *path, unsigned __int128 bytes,
		       struct tw_buffer *out)
{
	unsigned unused = 64 - path->bits;
	uint64_t high = (uint64_t)(bytes >> path->shift) << unused;
	union {
		uint64_t bits;
		float single;
		double twice;
	} value = { high >> unused };
	if (path->format == TW_VALUE_SIGNED)
		tw_buffer_format(out, "%" PRId64, (int64_t)high >> unused);
	else if (path->format == TW_VALUE_FLOAT)
		tw_buffer_format(out, "%.*g", unused ? 7 : 15, unused ? value.single : value.twice);
	else if (path->format == TW_VALUE_ADDRESS ||
		 (path->format == TW_VALUE_UNTYPED && value.bits > UINT32_MAX))
		tw_buffer_format(out, "0x%" PRIx64, value.bits);
	else
		tw_buffer_format(out, "%" PRIu64, value.bits);
}

static bool read_register(const struct tw_snapshot *snapshot, struct tw_held_call call,
			  enum tw_call_register which, uint64_t *out)
{
	if (which == TW_CALL_NO_REGISTER)
		return false;
	*out = which == TW_CALL_RET  ? snapshot->ret
	       : which == TW_CALL_SP ? call.sp
				     : snapshot->args[which];
	return which == TW_CALL_RET ? snapshot->has_ret : snapshot->has_all_args;
}

// Adds nothing if the value cannot be read.
static void add_value(const struct tw_value_path *path, const struct tw_snapshot *snapshot,
		      struct tw_held_call call, struct tw_buffer *out)
{
	uint64_t word;
	if (!read_register(snapshot, call, path->base, &word) || (path->loads && !call.since))
		return;
	for (unsigned i = 0; i + 1 < path->loads; i++)
		if (!read_memory(call.task, word + path->offsets[i], &word, sizeof(word)))
			return;
	uint64_t address = path->loads ? word + path->offsets[path->loads - 1] : 0;
	unsigned __int128 bytes = path->loads ? 0 : word;
	if (path->format == TW_VALUE_STRING)
		add_string(call.task, address, path->capacity, out);
	else if (!path->loads ||
		 read_memory(call.task, address, &bytes, (path->shift + path->bits + 7) / 8))
		add_number(path, bytes, out);
}

static const struct tw_resolved_function *
find_function(const struct tw_values *values, const struct tw_process *process, uint64_t address)
{
	const struct tw_module *module = tw_process_module_at(process, address);
	tw_vec_each(function, &values->functions)
		if (module && function->image == module->image &&
		    function->entry == address - module->bias)
			return function;
	return NULL;
}

static void add_values(const struct tw_values *values, const struct tw_snapshot *snapshot,
		       struct tw_held_call call, struct tw_buffer *out)
{
	const tw_globs *captures = &values->session->options->captures;
	const struct tw_resolved_function *function =
		find_function(values, call.task->process, snapshot->address);
	out->len = 0;
	for (size_t i = 0; i < captures->len; i++) {
		tw_buffer_format(out, "%s%s=", i ? "|" : "", captures->items[i]);
		if (function)
			add_value(&function->paths[i], snapshot, call, out);
	}
}

// Whether the guardian has let the thread go on, as it does when tickwise is late.
static bool was_released(const struct tw_session *session, struct tw_held_call call)
{
	const struct tw_message *reply = tw_guardian_call(
		session->tracee.guardian, TW_REQUEST_RELEASED_AT, call.task->tid, NULL, 0);
	return reply && (uint64_t)reply->result > call.since;
}

bool tw_values_capture(struct tw_values *values, struct tw_held_call call,
		       struct tw_snapshot *snapshot, struct tw_error *err)
{
	if (!values->session->options->captures.len)
		return true;
	tw_cleanup(tw_buffer_free) struct tw_buffer text = { 0 };
	add_values(values, snapshot, call, &text);
	// Then what was read may belong to a later call.
	if (call.since && was_released(values->session, call)) {
		call.since = 0;
		add_values(values, snapshot, call, &text);
	}
	if (text.failed || !tw_vec_push(&values->texts, (char *)text.data))
		return tw_fail_memory(err);
	snapshot->captured = (char *)tw_take(text.data);
	return true;
}

void tw_values_free(struct tw_values *values)
{
	tw_vec_each(text, &values->texts)
		free(*text);
	tw_vec_free(&values->texts);
	tw_vec_free(&values->functions);
}
