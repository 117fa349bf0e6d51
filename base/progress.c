#include "base/progress.h"

#include <time.h>
#include <unistd.h>

enum { QUIET_MS = 500, INTERVAL_MS = 100 };

static uint64_t now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

struct tw_progress tw_progress_begin(FILE *stream, const char *what, uint64_t total)
{
	return (struct tw_progress){
		.stream = stream && total && isatty(fileno(stream)) ? stream : NULL,
		.what = what,
		.total = total,
		.next_ms = now_ms() + QUIET_MS,
	};
}

void tw_progress_update(struct tw_progress *progress, uint64_t done)
{
	if (!progress->stream || now_ms() < progress->next_ms)
		return;
	progress->next_ms = now_ms() + INTERVAL_MS;
	progress->shown = true;
	// The cursor goes back to the margin, so that other output overwrites the line.
	fprintf(progress->stream, "\033[K%s %3.0f%%\r", progress->what,
		100.0 * (double)done / (double)progress->total);
	fflush(progress->stream);
}

void tw_progress_end(struct tw_progress *progress)
{
	if (progress->shown) {
		fputs("\033[K", progress->stream);
		fflush(progress->stream);
	}
	*progress = (struct tw_progress){ 0 };
}
