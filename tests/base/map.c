#include "base/map.h"
#include "tests/support/unit.h"

TEST(a_map_agrees_with_an_array)
{
	enum { KEYS = 300 };
	uint64_t model[KEYS] = { 0 }, seed = 1;
	struct tw_map map = { 0 };
	for (uint64_t step = 1; step < 100000; step++) {
		uint64_t key = tw_test_random(&seed) % KEYS;
		const uint64_t *found = tw_map_find(&map, key << 40);
		assert_int_equal(found ? *found : 0, model[key]);
		model[key] = tw_test_random(&seed) % 2 * step;
		if (model[key])
			assert_true(tw_map_set(&map, key << 40, step));
		else
			tw_map_remove(&map, key << 40);
	}
	size_t visited = 0;
	tw_map_each(slot, &map) {
		assert_int_equal(slot->value, model[slot->key >> 40]);
		visited++;
	}
	assert_int_equal(visited, map.len);
	tw_map_free(&map);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_map_agrees_with_an_array) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
