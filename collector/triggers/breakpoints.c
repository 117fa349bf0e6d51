#include "collector/triggers/breakpoints.h"

#include "collector/ptrace/client.h"
#include "collector/sources/source.h"

#include <string.h>

#define LOADING_ROLES (TW_SITE_LOADER | TW_SITE_PROGRAM)

struct breakpoint {
	uint64_t address, origin;
	unsigned roles;
	bool trapped;
};

struct tw_breakpoints {
	TW_VEC(struct breakpoint) all; // by address
	uint64_t registers[TW_DEBUG_REGISTERS];
};

static int by_address(const void *left, const void *right)
{
	const struct breakpoint *a = left, *b = right;
	return TW_COMPARE(a->address, b->address);
}

static const struct breakpoint *find(const struct tw_breakpoints *set, uint64_t address)
{
	struct breakpoint key = { .address = address };
	return set && set->all.len
		       ? bsearch(&key, set->all.items, set->all.len, sizeof(key), by_address)
		       : NULL;
}

static void sort_and_merge(struct tw_breakpoints *set)
{
	tw_vec_sort(&set->all, by_address);
	size_t kept = 0;
	tw_vec_each(each, &set->all) {
		struct breakpoint *last = kept ? &set->all.items[kept - 1] : NULL;
		if (last && last->address == each->address) {
			last->roles |= each->roles;
			last->trapped |= each->trapped;
		} else {
			set->all.items[kept++] = *each;
		}
	}
	set->all.len = kept;
}

// Makes a function that is "mov $0, %eax; ret" return 1.
static void show_presence(struct tw_session *session, const struct tw_process *process,
			  uint64_t address)
{
	static const uint8_t expected[] = { 0xb8, 0, 0, 0, 0, 0xc3 };
	uint8_t code[sizeof(expected)];
	struct tw_patch patch = { .address = address + 1, .len = 1, .bytes = { 1 } };
	struct tw_error ignored; // then the program only goes on as if it were not traced
	if (tw_tracee_read(process, address, code, sizeof(code), &ignored) &&
	    memcmp(code, expected, sizeof(code)) == 0)
		tw_tracee_patch(&session->tracee, process, &patch, 1, &ignored);
}

static bool add_site(struct tw_session *session, struct tw_process *process,
		     const struct tw_module *module, struct tw_site site)
{
	uint64_t origin = module->bias + site.address;
	struct breakpoint breakpoint = { origin, origin, site.roles, false };
	if (!site.roles || origin < module->start || origin >= module->end)
		return true;
	if (site.roles & TW_SITE_TRACED) {
		show_presence(session, process, origin);
		return true;
	}
	if ((site.roles & TW_SITE_LINE) && process->begun)
		tw_notify(session, follow->relocate, process, &breakpoint.address);
	return tw_vec_push(&process->breakpoints->all, breakpoint);
}

static unsigned wanted_roles(const struct tw_session *session, const struct tw_process *process)
{
	if (!process->begun)
		return LOADING_ROLES;
	bool probed = tw_times_every_call(session->options) && session->caps.has_time;
	return probed ? ~(unsigned)(TW_SITE_CALL | TW_SITE_OPEN | TW_SITE_CLOSE) : ~0u;
}

bool tw_breakpoints_add(struct tw_session *session, struct tw_process *process,
			const struct tw_module *module, const tw_sites *sites, struct tw_error *err)
{
	if (!process->breakpoints)
		process->breakpoints = calloc(1, sizeof(*process->breakpoints));
	bool added = process->breakpoints != NULL;
	unsigned wanted = wanted_roles(session, process);
	tw_vec_each(site, sites)
		added = added && add_site(session, process, module,
					  (struct tw_site){ site->address, site->roles & wanted });
	if (added && module->is_program && !process->loaded)
		added = add_site(
			session, process, module,
			(struct tw_site){ process->entry - module->bias, TW_SITE_PROGRAM });
	if (!added)
		return tw_fail_memory(err);
	sort_and_merge(process->breakpoints);
	return true;
}

void tw_breakpoints_remove(struct tw_process *process, const struct tw_module *module)
{
	struct tw_breakpoints *set = process->breakpoints;
	if (!set)
		return;
	size_t kept = 0;
	tw_vec_each(each, &set->all)
		if (each->origin < module->start || each->origin >= module->end)
			set->all.items[kept++] = *each;
	set->all.len = kept;
}

static bool plant_trap(struct tw_session *session, const struct tw_process *process,
		       struct breakpoint *breakpoint, struct tw_error *err)
{
	breakpoint->trapped = true;
	return tw_guardian_call(session->tracee.guardian, TW_REQUEST_TRAP, process->pid,
				&breakpoint->address, sizeof(breakpoint->address)) ||
	       tw_fail_errno(err, "cannot put a breakpoint at %#lx in process %d",
			     breakpoint->address, process->pid);
}

bool tw_breakpoints_plant(struct tw_session *session, struct tw_process *process, bool *changed,
			  struct tw_error *err)
{
	struct tw_breakpoints *set = process->breakpoints;
	*changed = false;
	if (!set)
		return true;
	uint64_t registers[TW_DEBUG_REGISTERS] = { 0 };
	size_t used = 0, room = TW_DEBUG_REGISTERS - tw_breakpoints_have(process, TW_SITE_CALL);
	// The loader's sites are hit seldom, so they come last.
	for (int loading = 0; loading <= 1; loading++) {
		tw_vec_each(each, &set->all) {
			if (process->loaded)
				each->roles &= ~TW_SITE_PROGRAM;
			if (!each->roles || each->trapped ||
			    loading != !(each->roles & ~LOADING_ROLES))
				continue;
			if (used < room)
				registers[used++] = each->address;
			else if (!plant_trap(session, process, each, err))
				return false;
		}
	}
	*changed = memcmp(registers, set->registers, sizeof(registers)) != 0;
	memcpy(set->registers, registers, sizeof(registers));
	return true;
}

unsigned tw_breakpoints_at(const struct tw_process *process, uint64_t address, uint64_t *origin)
{
	const struct breakpoint *found = find(process->breakpoints, address);
	*origin = found ? found->origin : address;
	return found ? found->roles : 0;
}

void tw_breakpoints_plan(const struct tw_process *process, unsigned muted,
			 struct tw_thread_mode *plan)
{
	for (size_t i = 0; process->breakpoints && i < TW_DEBUG_REGISTERS; i++) {
		uint64_t address = process->breakpoints->registers[i], origin;
		if (tw_breakpoints_at(process, address, &origin) & ~muted)
			plan->breakpoints[i] = address;
	}
}

bool tw_breakpoints_have(const struct tw_process *process, unsigned roles)
{
	if (process->breakpoints)
		tw_vec_each(each, &process->breakpoints->all)
			if (each->roles & roles)
				return true;
	return false;
}

bool tw_breakpoints_inherit(struct tw_process *child, const struct tw_process *parent,
			    struct tw_error *err)
{
	if (!parent->breakpoints)
		return true;
	struct tw_breakpoints *set = child->breakpoints = calloc(1, sizeof(*set));
	if (!set)
		return tw_fail_memory(err);
	memcpy(set->registers, parent->breakpoints->registers, sizeof(set->registers));
	tw_vec_each(each, &parent->breakpoints->all)
		if (!tw_vec_push(&set->all, *each))
			return tw_fail_memory(err);
	return true;
}

void tw_breakpoints_free(struct tw_process *process)
{
	if (process->breakpoints)
		tw_vec_free(&process->breakpoints->all);
	free(process->breakpoints);
	process->breakpoints = NULL;
}
