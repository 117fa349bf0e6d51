/* space.c: mappings over time, against a plain table of pages. */
#include "image/address_space/space.h"
#include "base/cleanup.h"
#include "tests/support/unit.h"

#include <string.h>

enum { PAGE = 4096, PAGES = 48, STEPS = 300, PROCESSES = 3 };

static struct tw_object objects[4];

static void map(struct tw_space *space, uint64_t time, uint64_t page, uint64_t pages, int object,
		uint64_t offset)
{
	struct tw_mapping mapping = { page * PAGE, (page + pages) * PAGE, offset * PAGE,
				      &objects[object] };
	assert_ok(tw_space_map(space, time, &mapping, &err));
}

static const struct tw_view *view_at(const struct tw_space *space, uint64_t time)
{
	uint64_t until;
	const struct tw_view *view = tw_space_view(space, time, &until);
	assert_true(until > time);
	assert_ptr_equal(tw_space_view(space, until - 1, &until), view);
	return view;
}

TEST(a_view_lasts_until_an_address_changes_its_meaning)
{
	tw_cleanup(tw_space_destroy) struct tw_space *space = NULL;
	assert_ok(tw_space_create(&space, &err));
	map(space, 0, 1, 4, 0, 0);
	map(space, 10, 8, 2, 1, 0); // a library is loaded
	map(space, 20, 2, 1, 0, 1); // a part is announced again
	map(space, 30, 8, 2, 2, 0); // another library takes the place
	assert_ok(tw_space_exec(space, 40, &err));

	assert_ptr_equal(view_at(space, 0), view_at(space, 29));
	assert_ptr_equal(tw_view_find(view_at(space, 0), 8 * PAGE)->object, &objects[1]);
	assert_ptr_equal(tw_view_find(view_at(space, 30), 8 * PAGE)->object, &objects[2]);
	assert_null(tw_view_find(view_at(space, 30), 10 * PAGE));
	assert_null(tw_view_find(view_at(space, 40), PAGE));
	assert_int_equal(tw_view_exec_count(view_at(space, 39)) + 1,
			 tw_view_exec_count(view_at(space, 40)));
}

struct page {
	const struct tw_object *object;
	uint64_t offset;
};

static void change(struct tw_space **spaces, struct page (*now)[PAGES], uint64_t time,
		   uint64_t *seed)
{
	size_t who = tw_test_random(seed) % PROCESSES, parent = (who + 1) % PROCESSES;
	uint64_t what = tw_test_random(seed) % 40;
	if (what == 0) {
		assert_ok(tw_space_exec(spaces[who], time, &err));
		memset(now[who], 0, sizeof(now[who]));
	} else if (what < 3) {
		assert_ok(tw_space_fork(spaces[who], time, spaces[parent], &err));
		memcpy(now[who], now[parent], sizeof(now[who]));
	} else {
		uint64_t pages = 1 + tw_test_random(seed) % 8;
		uint64_t first = tw_test_random(seed) % (PAGES - pages), offset = first + what % 2;
		int object = (int)(tw_test_random(seed) % 4);
		map(spaces[who], time, first, pages, object, offset);
		for (uint64_t i = 0; i < pages; i++)
			now[who][first + i] =
				(struct page){ &objects[object], (offset + i) * PAGE };
	}
}

static void expect_pages(const struct tw_view *view, const struct page *pages)
{
	for (uint64_t i = 0; i < PAGES; i++) {
		if (!pages[i].object)
			continue;
		struct tw_location location = tw_view_locate(view, i * PAGE + 5);
		assert_ptr_equal(location.mapping->object, pages[i].object);
		assert_int_equal(location.address, pages[i].offset + 5);
	}
}

TEST(every_past_mapping_is_remembered_through_forks_and_execs)
{
	static struct page history[STEPS][PROCESSES][PAGES];
	for (uint64_t round = 0; round < 20; round++) {
		uint64_t seed = round;
		struct tw_space *spaces[PROCESSES];
		for (size_t i = 0; i < PROCESSES; i++)
			assert_ok(tw_space_create(&spaces[i], &err));
		for (uint64_t time = 1; time < STEPS; time++) {
			memcpy(history[time], history[time - 1], sizeof(history[time]));
			change(spaces, history[time], time, &seed);
		}
		// Each is checked after those that it shared mappings with are gone.
		for (size_t i = 0; i < PROCESSES; i++) {
			for (uint64_t time = 0; time < STEPS; time++)
				expect_pages(view_at(spaces[i], time), history[time][i]);
			tw_space_destroy(&spaces[i]);
		}
	}
}

// Copying the mappings for each view would take 100 GB here.
TEST(views_share_the_mappings_that_did_not_change)
{
	enum { MANY = 50000 };
	tw_cleanup(tw_space_destroy) struct tw_space *space = NULL;
	assert_ok(tw_space_create(&space, &err));
	for (uint64_t i = 0; i < 2 * MANY; i++)
		map(space, i, i % MANY, 1, i >= MANY, 0);
	const struct tw_view *view = view_at(space, MANY + 100);
	assert_ptr_equal(tw_view_find(view, 100 * PAGE)->object, &objects[1]);
	assert_ptr_equal(tw_view_find(view, 101 * PAGE)->object, &objects[0]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_view_lasts_until_an_address_changes_its_meaning),
		cmocka_unit_test(every_past_mapping_is_remembered_through_forks_and_execs),
		cmocka_unit_test(views_share_the_mappings_that_did_not_change),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
