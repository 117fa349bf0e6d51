#include "collector/sources/pt/errata.h"

// The page allocator's largest block.
#define LARGEST_CONTIGUOUS_RING ((uint64_t)4 << 20)

static bool cpu_has_errata(const struct tw_pt_setup *cpu)
{
	static const uint8_t models[] = {
		0x8c, 0x8d,       // Tiger Lake
		0x97, 0x9a, 0xbe, // Alder Lake
		0xb7, 0xba, 0xbf, // Raptor Lake
	};
	for (size_t i = 0; i < TW_COUNT(models); i++)
		if (cpu->family == 6 && cpu->model == models[i])
			return true;
	return false;
}

static bool kernel_lacks_workaround(struct tw_kernel_version kernel)
{
	static const struct tw_kernel_version backports[] = { { 5, 10, 156 },
							      { 5, 15, 80 },
							      { 6, 0, 10 } };
	for (size_t i = 0; i < TW_COUNT(backports); i++)
		if (kernel.major == backports[i].major && kernel.minor == backports[i].minor)
			return kernel.patch < backports[i].patch;
	return kernel.major == 5 && kernel.minor >= 5;
}

bool tw_pt_meets_single_range_errata(const struct tw_pt_ring_config *config, uint64_t ring_bytes,
				     struct tw_kernel_version kernel)
{
	return config->pmu.has_single_range && !config->streaming &&
	       ring_bytes <= LARGEST_CONTIGUOUS_RING && cpu_has_errata(&config->pmu.cpu) &&
	       kernel_lacks_workaround(kernel);
}
