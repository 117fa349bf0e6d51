#include "tests/flow/scene.h"

#include <string.h>

static const struct tw_branch round_of_loop[SCENE_BRANCHES] = {
	{ SCENE_CALL_SHORT, SCENE_SHORT, .instructions = 9, .kind = TW_BRANCH_CALL, .len = 5 },
	{ SCENE_SHORT + 29, SCENE_CALL_SHORT + 5, .instructions = 30, .kind = TW_BRANCH_RETURN,
	  .len = 1 },
	{ SCENE_CALL_LONG, SCENE_LONG, .instructions = 9, .kind = TW_BRANCH_CALL, .len = 5 },
	{ SCENE_LONG + 149, SCENE_JNE, .instructions = 150, .kind = TW_BRANCH_RETURN, .len = 1 },
	{ SCENE_JNE, SCENE_LOOP, .instructions = 1, .kind = TW_BRANCH_TAKEN, .len = 2 },
};

void scene_init(struct scene *scene, const struct tw_sim_options *options)
{
	*scene = (struct scene){ .truth = { 0 } };
	rig_init(&scene->rig, &options->setup);
	tw_sim_start(&scene->sim, options, 0);
	scene->sim.truth = &scene->truth;
}

void scene_start(struct scene *scene, const struct tw_sim_options *options)
{
	uint8_t code[SCENE_BYTES];
	memset(code, 0x90, sizeof(code));
	for (const struct tw_branch *branch = round_of_loop;
	     branch < round_of_loop + SCENE_BRANCHES; branch++) {
		uint8_t *at = code + (branch->from - SCENE_LOOP);
		uint64_t displacement = branch->to - branch->from - branch->len;
		*at = branch->len == 5 ? 0xe8 : branch->len == 2 ? 0x75 : 0xc3;
		memcpy(at + 1, &displacement, branch->len - 1);
	}
	code[SCENE_JMP_RAX - SCENE_LOOP] = 0xff;
	code[SCENE_JMP_RAX - SCENE_LOOP + 1] = 0xe0;

	struct tw_sim_options defaults = tw_sim_defaults();
	scene_init(scene, options ? options : &defaults);
	rig_map(&scene->rig, 0, SCENE_LOOP, code, sizeof(code));
	tw_sim_resume(&scene->sim, SCENE_LOOP);
}

void scene_play(struct scene *scene, size_t rounds, size_t stall_before, double stall_ns)
{
	for (size_t i = 0; i < rounds * SCENE_BRANCHES; i++) {
		if (i % SCENE_BRANCHES == stall_before)
			tw_sim_stall(&scene->sim, stall_ns);
		tw_sim_play(&scene->sim, &round_of_loop[i % SCENE_BRANCHES]);
	}
}

const struct decoded *scene_decode(struct scene *scene)
{
	scene->tracks = rig_decode_every_way(&scene->rig, scene->sim.origin);
	return scene->tracks.items;
}

const struct decoded *scene_finish(struct scene *scene)
{
	tw_sim_finish(&scene->sim);
	rig_add_piece(rig_stream(&scene->rig, 0, -1), scene->sim.bytes.data, scene->sim.bytes.len,
		      false);
	return scene_decode(scene);
}

void scene_free(struct scene *scene)
{
	rig_free_decoded(&scene->tracks);
	rig_free(&scene->rig);
	tw_sim_free(&scene->sim);
	tw_vec_free(&scene->truth);
}
