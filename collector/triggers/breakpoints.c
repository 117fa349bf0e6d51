#include "collector/triggers/breakpoints.h"

#include "collector/ptrace/client.h"
#include "collector/sources/source.h"

#include <string.h>

#define LOADING_ROLES (TW_SITE_LOADER | TW_SITE_PROGRAM)
#define FEW_THREADS 8

static int by_address(const void *left, const void *right)
{
	const struct tw_breakpoint *a = left, *b = right;
	return TW_COMPARE(a->address, b->address);
}

static void sort_and_merge(struct tw_process *process)
{
	tw_vec_sort(&process->breakpoints, by_address);
	size_t kept = 0;
	tw_vec_each(each, &process->breakpoints) {
		struct tw_breakpoint *last = kept ? &process->breakpoints.items[kept - 1] : NULL;
		if (last && last->address == each->address) {
			last->roles |= each->roles;
			last->is_int3 |= each->is_int3;
		} else {
			process->breakpoints.items[kept++] = *each;
		}
	}
	process->breakpoints.len = kept;
}

// Makes tickwise_traced(), which is "mov $0, %eax; ret", return 1.
static void patch_traced_query(struct tw_session *session, const struct tw_process *process,
			       uint64_t address)
{
	static const uint8_t expected[] = { 0xb8, 0, 0, 0, 0, 0xc3 };
	uint8_t code[sizeof(expected)];
	struct tw_patch patch = { .address = address + 1, .len = 1, .bytes = { 1 } };
	struct tw_error ignored; // then the program only goes on as if it were not traced
	if (tw_tracee_read(process, address, code, sizeof(code), &ignored) &&
	    memcmp(code, expected, sizeof(code)) == 0)
		tw_tracee_patch(&session->tracee, process, &patch, &ignored);
}

static bool add_site(struct tw_session *session, struct tw_process *process,
		     const struct tw_module *module, struct tw_site site)
{
	uint64_t origin = module->bias + site.address;
	struct tw_breakpoint breakpoint = { origin, origin, site.roles, false };
	if (!site.roles || origin < module->start || origin >= module->end)
		return true;
	if (site.roles & TW_SITE_TRACED) {
		patch_traced_query(session, process, origin);
		return true;
	}
	if ((site.roles & TW_SITE_LINE) && process->begun)
		tw_notify(session, follow->relocate, process, &breakpoint.address);
	return tw_vec_push(&process->breakpoints, breakpoint);
}

static unsigned wanted_roles(const struct tw_session *session, const struct tw_process *process)
{
	if (!process->begun)
		return LOADING_ROLES;
	// Then the latency probe does the work of the trigger's breakpoints.
	bool timed_by_probes = tw_times_every_call(session->options) && session->caps->has_time;
	unsigned unwanted = timed_by_probes ? TW_SITE_CALL | TW_SITE_OPEN | TW_SITE_CLOSE : 0;
	// Each debug register slows context switches. A program that is running already has most
	// likely confined itself, so it is watched only if it needs many rings.
	if (!timed_by_probes && !session->caps->patches_code)
		unwanted |= TW_SITES_CONFINING;
	else if (!session->options->command)
		unwanted |= process->threads_alive > FEW_THREADS ? TW_SITE_PRLIMIT | TW_SITE_PRCTL
								 : TW_SITES_CONFINING;
	return ~unwanted;
}

bool tw_breakpoints_add(struct tw_session *session, struct tw_process *process,
			const struct tw_module *module, const tw_sites *sites, struct tw_error *err)
{
	bool added = true;
	unsigned wanted = wanted_roles(session, process);
	tw_vec_each(site, sites)
		added = added &&
			add_site(session, process, module,
				 (struct tw_site){
					 site->address,
					 site->roles & (site->roles & TW_SITE_GO && process->begun
								? ~0u
								: wanted) });
	if (added && module->is_program && !process->loaded)
		added = add_site(
			session, process, module,
			(struct tw_site){ process->entry - module->bias, TW_SITE_PROGRAM });
	if (!added)
		return tw_fail_memory(err);
	sort_and_merge(process);
	return true;
}

void tw_breakpoints_remove(struct tw_process *process, const struct tw_module *module)
{
	size_t kept = 0;
	tw_vec_each(each, &process->breakpoints)
		if (each->origin < module->start || each->origin >= module->end)
			process->breakpoints.items[kept++] = *each;
	process->breakpoints.len = kept;
}

static bool insert_int3(struct tw_session *session, const struct tw_process *process,
			struct tw_breakpoint *breakpoint, struct tw_error *err)
{
	breakpoint->is_int3 = true;
	return tw_guardian_call(session->tracee.guardian, TW_REQUEST_TRAP, process->pid,
				&breakpoint->address, sizeof(breakpoint->address)) ||
	       tw_fail_errno(err, "cannot put a breakpoint at %#lx in process %d",
			     breakpoint->address, process->pid);
}

// The order in which sites get debug registers. The loader's are hit seldom, so an INT3 will do.
// The last are not worth one.
enum { RANK_TRIGGER, RANK_LOADER, RANK_OPTIONAL, RANK_LAST, RANKS };

static int rank_of(unsigned roles)
{
	if (roles & ~(LOADING_ROLES | TW_SITES_CONFINING))
		return RANK_TRIGGER;
	if (roles & LOADING_ROLES)
		return RANK_LOADER;
	return roles & TW_SITE_SETRLIMIT ? RANK_OPTIONAL : RANK_LAST;
}

bool tw_breakpoints_arm(struct tw_session *session, struct tw_process *process, bool *changed,
			struct tw_error *err)
{
	uint64_t registers[TW_DEBUG_REGISTERS] = { 0 };
	size_t used = 0, room = TW_DEBUG_REGISTERS - tw_breakpoints_have(process, TW_SITE_CALL);
	for (int rank = 0; rank < RANKS; rank++) {
		tw_vec_each(each, &process->breakpoints) {
			if (process->loaded)
				each->roles &= ~TW_SITE_PROGRAM;
			if (!each->roles || each->is_int3 || rank != rank_of(each->roles))
				continue;
			if (used < room && !process->lacks_debug_registers)
				registers[used++] = each->address;
			else if (rank < RANK_OPTIONAL && !insert_int3(session, process, each, err))
				return false;
		}
	}
	*changed = memcmp(registers, process->debug_registers, sizeof(registers)) != 0;
	memcpy(process->debug_registers, registers, sizeof(registers));
	return true;
}

unsigned tw_breakpoints_at(const struct tw_process *process, uint64_t address, uint64_t *origin)
{
	struct tw_breakpoint key = { .address = address };
	const struct tw_breakpoint *found =
		process->breakpoints.len
			? bsearch(&key, process->breakpoints.items, process->breakpoints.len,
				  sizeof(key), by_address)
			: NULL;
	*origin = found ? found->origin : address;
	return found ? found->roles : 0;
}

void tw_breakpoints_fill_mode(const struct tw_process *process, unsigned disabled,
			      struct tw_thread_mode *mode)
{
	for (size_t i = 0; i < TW_DEBUG_REGISTERS; i++) {
		uint64_t address = process->debug_registers[i], origin;
		if (tw_breakpoints_at(process, address, &origin) & ~disabled)
			mode->breakpoints[i] = address;
	}
}

bool tw_breakpoints_have(const struct tw_process *process, unsigned roles)
{
	tw_vec_each(each, &process->breakpoints)
		if (each->roles & roles)
			return true;
	return false;
}
