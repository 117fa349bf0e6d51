/* bundles.c: the input is a bundle, or any other file that is not perf.data. */
#include "recording/format/perf.h"
#include "tests/fuzz/harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	if (!tw_is_perf_data(data, len))
		tw_fuzz_read_bytes(data, len);
	return 0;
}
