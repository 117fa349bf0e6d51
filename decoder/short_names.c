#include "decoder/short_names.h"

struct name_source {
	const struct tw_recording *recording;
	struct tw_functions *functions;
	uint32_t functions_added;
};

static void supply_names(void *context, struct tw_short_names *names)
{
	struct name_source *source = context;
	if (!source->functions_added) {
		tw_vec_each(object, &source->recording->objects) {
			struct tw_image *image = (*object)->load(*object);
			if (image)
				tw_short_names_add_image(names, image);
		}
	}
	while (source->functions_added < tw_functions_count(source->functions)) {
		uint32_t function = source->functions_added++;
		if (tw_functions_get(source->functions, function).symbol == TW_NO_SYMBOL)
			tw_short_names_add(names, tw_function_name(source->functions, function));
	}
}

struct tw_short_names *tw_recording_short_names(const struct tw_recording *recording,
						struct tw_functions *functions)
{
	struct name_source *source = malloc(sizeof(*source));
	if (!source)
		return NULL;
	*source = (struct name_source){ recording, functions, 0 };
	return tw_short_names_create(supply_names, source);
}
