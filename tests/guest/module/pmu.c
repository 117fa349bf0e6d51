/* pmu.c: a stand-in for the kernel's intel_pt driver, for a QEMU guest and nowhere else.
 *
 * It keeps the real driver's awkward parts: config bits that the CPU lacks are refused; in
 * overwrite mode aux_head wraps, and is published only at a stop; only an event's first start
 * gives a PSB; a streaming buffer is full at the end of its last wholly free ToPA region, is cut
 * there in mid-packet, and disables the event. */
#include "stale_int3.h"
#include "stepper.h"

#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/slab.h>

static bool broadwell;
module_param(broadwell, bool, 0444);
MODULE_PARM_DESC(broadwell, "have Broadwell's capabilities, not Skylake's");

static bool kernel_asked;
module_param(kernel_asked, bool, 0444);
MODULE_PARM_DESC(kernel_asked, "the last event to start was for ring 0 too, which is never traced");

#define MTC_PERIODS 0x249
#define CYCLE_THRESHOLDS 0x3fff
#define PSB_PERIODS 0x3f

// A sysfs file, with its text on each of the two CPUs.
struct text_file {
	struct device_attribute attribute;
	const char *skylake, *broadwell;
};

static ssize_t show_text(struct device *device, struct device_attribute *attribute, char *page)
{
	struct text_file *file = container_of(attribute, struct text_file, attribute);
	return sysfs_emit(page, "%s\n", broadwell ? file->broadwell : file->skylake);
}

#define FILE_OF(name, skylake, broadwell) \
	(&(struct text_file){ __ATTR(name, 0444, show_text, NULL), skylake, broadwell } \
		  .attribute.attr)
#define FORMAT(name, bits) FILE_OF(name, "config:" bits, "config:" bits)

static struct attribute *caps[] = {
	FILE_OF(max_subleaf, "1", "0"),
	FILE_OF(cr3_filtering, "1", "1"),
	FILE_OF(psb_cyc, "1", "0"),
	FILE_OF(ip_filtering, "0", "0"),
	FILE_OF(mtc, "1", "0"),
	FILE_OF(ptwrite, "0", "0"),
	FILE_OF(power_event_trace, "0", "0"),
	FILE_OF(topa_output, "1", "1"),
	FILE_OF(topa_multiple_entries, "1", "0"),
	FILE_OF(single_range_output, "1", "1"),
	FILE_OF(payloads_lip, "0", "0"),
	FILE_OF(num_address_ranges, "0", "0"),
	FILE_OF(mtc_periods, "249", "0"),
	FILE_OF(cycle_thresholds, "3fff", "0"),
	FILE_OF(psb_periods, "3f", "0"),
	NULL,
};

static struct attribute *formats[] = {
	FORMAT(pt, "0"),
	FORMAT(cyc, "1"),
	FORMAT(pwr_evt, "4"),
	FORMAT(fup_on_ptw, "5"),
	FORMAT(mtc, "9"),
	FORMAT(tsc, "10"),
	FORMAT(noretcomp, "11"),
	FORMAT(ptw, "12"),
	FORMAT(branch, "13"),
	FORMAT(mtc_period, "14-17"),
	FORMAT(cyc_thresh, "19-22"),
	FORMAT(psb_period, "24-27"),
	NULL,
};

static struct attribute *clocks[] = {
	FILE_OF(max_nonturbo_ratio, __stringify(NONTURBO_RATIO), __stringify(NONTURBO_RATIO)),
	FILE_OF(tsc_art_ratio, __stringify(TSC_PER_CRYSTAL) ":1", "0:0"),
	NULL,
};

static const struct attribute_group *groups[] = {
	&(struct attribute_group){ .name = "caps", .attrs = caps },
	&(struct attribute_group){ .name = "format", .attrs = formats },
	&(struct attribute_group){ .attrs = clocks },
	NULL,
};

struct buffer {
	void **pages;
	unsigned long size;
	unsigned long region; // the bytes that one ToPA entry covers
	bool overwrite;
};

struct trace_unit {
	struct perf_output_handle handle;
	struct packets packets;
};

static DEFINE_PER_CPU(struct trace_unit, units);

static bool allows(u64 config, u64 field, unsigned int values)
{
	return values >> ((config & field) >> __ffs(field)) & 1;
}

static bool config_is_valid(u64 config)
{
	u64 known = RTIT_CTL_TRACEEN | RTIT_CTL_BRANCH_EN | RTIT_CTL_TSC_EN | RTIT_CTL_DISRETC;
	if (!broadwell)
		known |= RTIT_CTL_CYCLEACC | RTIT_CTL_CYC_THRESH | RTIT_CTL_PSB_FREQ |
			 RTIT_CTL_MTC_EN | RTIT_CTL_MTC_RANGE;
	return !(config & ~known) && allows(config, RTIT_CTL_MTC_RANGE, MTC_PERIODS) &&
	       allows(config, RTIT_CTL_CYC_THRESH, CYCLE_THRESHOLDS) &&
	       allows(config, RTIT_CTL_PSB_FREQ, PSB_PERIODS) &&
	       !(config & RTIT_CTL_TRACEEN) == !(config & RTIT_CTL_BRANCH_EN);
}

static int init_event(struct perf_event *event)
{
	if (event->attr.type != event->pmu->type)
		return -ENOENT;
	return config_is_valid(event->attr.config) ? 0 : -EINVAL;
}

// The CPU can be stopped only at the end of a region. perf keeps one byte of the ring free.
static unsigned long room_before_stop(const struct perf_output_handle *handle,
				      const struct buffer *buffer)
{
	unsigned long stop = round_down(handle->head + handle->size + 1, buffer->region);
	return stop > handle->head ? stop - handle->head : 0;
}

static bool begin_output(struct trace_unit *unit, struct perf_event *event)
{
	struct buffer *buffer = perf_aux_output_begin(&unit->handle, event);
	if (!buffer)
		return false;
	unit->packets.out = (struct output){
		.pages = buffer->pages,
		.size = buffer->size,
		.head = unit->handle.head,
		.room = buffer->overwrite ? ULONG_MAX : room_before_stop(&unit->handle, buffer),
	};
	if (unit->packets.out.room)
		return true;
	perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_TRUNCATED);
	perf_aux_output_end(&unit->handle, 0);
	return false;
}

static void end_output(struct trace_unit *unit)
{
	struct buffer *buffer = perf_get_aux(&unit->handle);
	struct output *out = &unit->packets.out;
	unsigned long written = out->head - unit->handle.head;

	if (buffer->overwrite) {
		unit->handle.head = out->head & (out->size - 1);
		written = out->size;
	}
	if (out->truncated)
		perf_aux_output_flag(&unit->handle, PERF_AUX_FLAG_TRUNCATED);
	perf_aux_output_end(&unit->handle, written);
}

static void start_event(struct perf_event *event, int flags)
{
	struct trace_unit *unit = this_cpu_ptr(&units);
	bool first = !event->hw.config;

	event->hw.state = begin_output(unit, event) ? 0 : PERF_HES_STOPPED;
	if (event->hw.state)
		return;
	event->hw.config = 1;
	kernel_asked = !event->attr.exclude_kernel;
	event->attach_state |= PERF_ATTACH_ITRACE;
	packets_start(&unit->packets, event->attr.config, first);
	// Stepping everything on a CPU would stall the guest: such an event only occupies the PMU.
	if (event->attach_state & PERF_ATTACH_TASK)
		stepper_start(&unit->packets);
}

static void stop_event(struct perf_event *event, int flags)
{
	if (event->hw.state)
		return;
	event->hw.state = PERF_HES_STOPPED;
	stepper_stop();
	end_output(this_cpu_ptr(&units));
}

// Stands for the interrupt that a streaming buffer raises at its watermark and at its end.
static void check_watermark(void)
{
	struct trace_unit *unit = this_cpu_ptr(&units);
	struct perf_event *event = unit->handle.event;
	struct buffer *buffer = perf_get_aux(&unit->handle);
	struct output *out = &unit->packets.out;

	if (buffer->overwrite || (out->room && out->head < unit->handle.wakeup))
		return;
	out->truncated |= !out->room;
	stop_event(event, PERF_EF_UPDATE);
	start_event(event, 0);
}

static int add_event(struct perf_event *event, int flags)
{
	if (this_cpu_ptr(&units)->handle.event)
		return -EBUSY;
	event->hw.state = PERF_HES_STOPPED;
	if (!(flags & PERF_EF_START))
		return 0;
	start_event(event, 0);
	return event->hw.state ? -EINVAL : 0;
}

static void read_event(struct perf_event *event)
{
}

static void *set_up_buffer(struct perf_event *event, void **pages, int count, bool overwrite)
{
	// perf allocates the ring in contiguous chunks, and notes the order of each in its first
	// page.
	struct page *first = virt_to_page(pages[0]);
	unsigned long region = PAGE_SIZE << (PagePrivate(first) ? page_private(first) : 0);
	struct buffer buffer = { pages, (unsigned long)count << PAGE_SHIFT, region, overwrite };
	return kmemdup(&buffer, sizeof(buffer), GFP_KERNEL);
}

static void free_buffer(void *buffer)
{
	kfree(buffer);
}

static struct pmu pmu = {
	.module = THIS_MODULE,
	.capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
	.attr_groups = groups,
	.task_ctx_nr = perf_sw_context,
	.event_init = init_event,
	.add = add_event,
	.del = stop_event,
	.start = start_event,
	.stop = stop_event,
	.read = read_event,
	.setup_aux = set_up_buffer,
	.free_aux = free_buffer,
};

static int __init load(void)
{
	int error = stale_int3_init();
	if (error)
		return error;
	error = stepper_init(check_watermark);
	if (broadwell)
		pmu.capabilities |= PERF_PMU_CAP_AUX_NO_SG;
	if (!error)
		error = perf_pmu_register(&pmu, "intel_pt", -1);
	if (error) {
		stepper_exit();
		stale_int3_exit();
	}
	return error;
}

static void __exit unload(void)
{
	perf_pmu_unregister(&pmu);
	stepper_exit();
	stale_int3_exit();
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("A stand-in for Intel PT, for tickwise's tests");
MODULE_LICENSE("GPL");
