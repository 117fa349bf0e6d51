/* Which conditions are the hardest to predict? Lists the conditional branches that most often went
 * the other way than the time before.
 *
 *	cc -O2 -o flips flips.c $(pkg-config --cflags --libs libtickwise)
 *	./flips [FILE] */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tickwise/reader.h>

#define SLOTS (1 << 20)
#define BATCH 128
#define SHOWN 10

static struct site {
	struct tickwise_branch_row last;
	uint64_t runs, flips;
} * sites[SLOTS];

static int count(const struct tickwise_branch_row *branch)
{
	size_t at = (branch->from + branch->tid * 40503ULL) % SLOTS, tries = 0;
	for (; sites[at] &&
	       (sites[at]->last.from != branch->from || sites[at]->last.tid != branch->tid);
	     at = (at + 1) % SLOTS)
		if (++tries == SLOTS)
			return -1;
	if (!sites[at] && !(sites[at] = calloc(1, sizeof(struct site))))
		return -1;
	sites[at]->flips += sites[at]->runs++ && sites[at]->last.kind != branch->kind;
	sites[at]->last = *branch;
	return 0;
}

static int most_flips_first(const void *a, const void *b)
{
	const struct site *left = *(struct site *const *)a, *right = *(struct site *const *)b;
	if (!left || !right)
		return !left - !right;
	return (left->flips < right->flips) - (left->flips > right->flips);
}

// Names come from the traced program, so control characters are kept off the terminal.
static void print_name(const char *name)
{
	for (name = name ? name : "?"; *name; name++)
		putchar(*name >= ' ' && *name <= '~' ? *name : '?');
}

static int fail(const struct tickwise_error *error)
{
	fprintf(stderr, "flips: %s\n%s\n", error->cause, error->remedy);
	return 1;
}

int main(int argc, char **argv)
{
	struct tickwise_error error;
	struct tickwise_recording *recording =
		tickwise_open(argc > 1 ? argv[1] : "tickwise.data", NULL, &error);
	if (!recording)
		return fail(&error);
	struct tickwise_query query = { .size = sizeof(query), .lines = 1 };
	struct tickwise_cursor *cursor =
		tickwise_select(recording, TICKWISE_BRANCHES, &query, &error);
	if (!cursor)
		return fail(&error);

	struct tickwise_branch_row rows[BATCH];
	ptrdiff_t len;
	while ((len = tickwise_read(cursor, rows, sizeof(*rows), BATCH, &error)) > 0)
		for (const struct tickwise_branch_row *row = rows; row < rows + len; row++)
			if ((row->kind == TICKWISE_BRANCH_TAKEN ||
			     row->kind == TICKWISE_BRANCH_NOT_TAKEN) &&
			    count(row)) {
				fputs("flips: too many branches to count\n", stderr);
				return 1;
			}
	if (len < 0)
		return fail(&error);
	for (const char *warning; (warning = tickwise_next_warning(recording));)
		fprintf(stderr, "flips: %s\n", warning);

	qsort(sites, SLOTS, sizeof(*sites), most_flips_first);
	for (size_t i = 0; i < SHOWN && sites[i] && sites[i]->flips; i++) {
		printf("%s%" PRIu64 " flips in %" PRIu64 " runs on thread %" PRIu32 ": ",
		       tickwise_is_complete(cursor) ? "" : "about ", sites[i]->flips,
		       sites[i]->runs, sites[i]->last.tid);
		print_name(sites[i]->last.from_symbol);
		if (sites[i]->last.from_file) {
			fputs(" at ", stdout);
			print_name(sites[i]->last.from_file);
			printf(":%" PRId64, sites[i]->last.from_line);
		}
		putchar('\n');
	}
	tickwise_cursor_close(cursor);
	tickwise_close(recording);
}
