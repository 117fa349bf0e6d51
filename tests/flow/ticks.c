/* ticks.c: prints libipt's own times for a trace of the DynamoRIO machine, as an oracle.
 *
 * Usage: ticks PT.BIN
 * Each TNT bit and each TIP gets a line, with the TSC of its packet. */
#include "base/cleanup.h"
#include "base/file.h"

#include <intel-pt.h>
#include <inttypes.h>

// Takes the next TNT bit or TIP, whichever it is.
static int take_branch(struct pt_query_decoder *decoder)
{
	int taken, status = pt_qry_cond_branch(decoder, &taken);
	uint64_t ip;
	return status == -pte_bad_query ? pt_qry_indirect_branch(decoder, &ip) : status;
}

int main(int argc, char **argv)
{
	struct tw_error err;
	tw_cleanup(tw_file_unmap) struct tw_mapped trace = { 0 };
	if (argc != 2 || !tw_file_map(argv[1], UINT32_MAX, &trace, &err))
		return 2;
	struct pt_config config;
	pt_config_init(&config);
	config.begin = (uint8_t *)trace.data;
	config.end = config.begin + trace.len;
	config.mtc_freq = 3;
	config.nom_freq = 37;
	config.cpuid_0x15_ebx = 308;
	config.cpuid_0x15_eax = 2;
	struct pt_query_decoder *decoder = pt_qry_alloc_decoder(&config);
	uint64_t value;
	int status = pt_qry_sync_forward(decoder, &value);
	while (status >= 0) {
		struct pt_event event;
		if (status & pts_event_pending)
			status = pt_qry_event(decoder, &event, sizeof(event));
		else if ((status = take_branch(decoder)) >= 0 &&
			 pt_qry_time(decoder, &value, NULL, NULL) >= 0)
			printf("%" PRIu64 "\n", value);
	}
	pt_qry_free_decoder(decoder);
	return status != -pte_eos;
}
