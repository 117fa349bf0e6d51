/* plan.c: plans the default probes for an ELF file without running it, and prints the address
 * and the reason of each function and library call, with a tab between. Library calls have address
 * 0. */
#include "base/cleanup.h"
#include "collector/sources/probe/plan/planner.h"

#include <inttypes.h>

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("usage: plan FILE\n", stderr);
		return 2;
	}
	struct tw_error err;
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	if (!tw_image_open(argv[1], argv[1], NULL, &image, &err)) {
		fprintf(stderr, "%s\n", err.cause);
		return 1;
	}
	struct tw_record_options options = { 0 };
	struct tw_probe_filter filter = { .options = &options, .records = true };
	struct tw_module module = { .name = argv[1], .image = image, .is_program = true };
	tw_cleanup(tw_plan_free) struct tw_plan plan;
	if (!tw_plan_make(&filter, &module, 1, true, &plan) || plan.unpatchable) {
		fprintf(stderr, "%s: %s\n", argv[1], plan.unpatchable ?: "out of memory");
		return 1;
	}
	tw_vec_each(function, &plan.functions)
		printf("%" PRIx64 "\t%s\n", function->address,
		       tw_skip_text(function->missed ?: function->skip));
	return 0;
}
