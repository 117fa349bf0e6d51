/* space.c: a process's mappings over time, as a treap whose versions share their nodes.
 *
 * A view and a forked child each hold a root, so neither copies the mappings, and a change costs
 * only the path that it touches. Invariant: a node with more than one reference never changes. */
#include "image/address_space/space.h"

#include "base/map.h"
#include "base/vec.h"

struct node {
	struct tw_mapping mapping;
	struct node *left, *right;
	uint32_t references, priority;
};

struct tw_view {
	uint64_t from;
	struct node *root;
	uint32_t program;
};

struct tw_space {
	TW_VEC(struct tw_view) views; // never empty; changes go to the last
};

static struct node *hold(struct node *node)
{
	if (node)
		node->references++;
	return node;
}

static void release(struct node *node)
{
	struct node *pending =
		NULL; // dead nodes, linked by `left`, whose right child is still held
	for (;;) {
		while (node && --node->references == 0) {
			struct node *left = node->left;
			node->left = pending;
			pending = node;
			node = left;
		}
		if (!pending)
			return;
		struct node *dead = pending;
		pending = dead->left;
		node = dead->right;
		free(dead);
	}
}

// Copies the shared nodes on the way to `start`, so that the tree may be split there.
static bool own_path(struct node **link, uint64_t start)
{
	while (*link) {
		struct node *node = *link;
		if (node->references > 1) {
			struct node *copy = malloc(sizeof(*copy));
			if (!copy)
				return false;
			*copy = (struct node){ node->mapping, hold(node->left), hold(node->right),
					       1, node->priority };
			node->references--;
			*link = node = copy;
		}
		link = node->mapping.start < start ? &node->right : &node->left;
	}
	return true;
}

static void split(struct node *node, uint64_t start, struct node **below, struct node **rest)
{
	while (node) {
		if (node->mapping.start < start) {
			*below = node;
			below = &node->right;
			node = node->right;
		} else {
			*rest = node;
			rest = &node->left;
			node = node->left;
		}
	}
	*below = *rest = NULL;
}

// Touches only the facing edges of the two trees, which a split leaves unshared.
static struct node *join(struct node *low, struct node *high)
{
	struct node *root, **link = &root;
	while (low && high) {
		if (low->priority > high->priority) {
			*link = low;
			link = &low->right;
			low = low->right;
		} else {
			*link = high;
			link = &high->left;
			high = high->left;
		}
	}
	*link = low ? low : high;
	return root;
}

// Puts a mapping in place of all that start inside it.
static bool put(struct node **root, const struct tw_mapping *mapping)
{
	struct node *node = malloc(sizeof(*node));
	if (!node || !own_path(root, mapping->start) || !own_path(root, mapping->end)) {
		free(node);
		return false;
	}
	// A priority that no recording can foresee keeps the tree shallow.
	uint64_t seed[] = { (uintptr_t)node, mapping->start };
	*node = (struct node){ .mapping = *mapping,
			       .references = 1,
			       .priority = (uint32_t)tw_hash_bytes(seed, sizeof(seed)) };
	struct node *below, *inside, *above;
	split(*root, mapping->start, &below, &above);
	split(above, mapping->end, &inside, &above);
	release(inside);
	*root = join(join(below, node), above);
	return true;
}

static const struct tw_mapping *first_ending_after(const struct node *node, uint64_t address)
{
	const struct tw_mapping *found = NULL;
	while (node) {
		if (node->mapping.end > address) {
			found = &node->mapping;
			node = node->left;
		} else {
			node = node->right;
		}
	}
	return found;
}

static const struct tw_mapping *find(const struct node *root, uint64_t address)
{
	const struct tw_mapping *found = first_ending_after(root, address);
	return found && found->start <= address ? found : NULL;
}

// Makes `address` a boundary between mappings.
static bool cut(struct node **root, uint64_t address)
{
	const struct tw_mapping *across = find(*root, address);
	if (!across || across->start == address)
		return true;
	struct tw_mapping head = *across, tail = *across;
	head.end = tail.start = address;
	tail.offset += address - head.start;
	return put(root, &head) && put(root, &tail);
}

// Whether the mapping gives any address other bytes than it has now.
static bool replaces(const struct node *root, const struct tw_mapping *mapping)
{
	for (const struct tw_mapping *old = first_ending_after(root, mapping->start);
	     old && old->start < mapping->end; old = first_ending_after(root, old->end)) {
		bool same_place = old->start - old->offset == mapping->start - mapping->offset;
		if (old->object != mapping->object ||
		    !(same_place || (old->object && old->object->anonymous)))
			return true;
	}
	return false;
}

// Takes over the reference to `root`.
static bool begin_view(struct tw_space *space, uint64_t time, struct node *root, uint32_t program,
		       struct tw_error *err)
{
	struct tw_view *last = tw_vec_last(&space->views);
	if (time <= last->from) {
		release(last->root);
		*last = (struct tw_view){ last->from, root, program };
		return true;
	}
	if (tw_vec_push(&space->views, (struct tw_view){ time, root, program }))
		return true;
	release(root);
	return tw_fail_memory(err);
}

bool tw_space_create(struct tw_space **out, struct tw_error *err)
{
	struct tw_space *space = calloc(1, sizeof(*space));
	if (!space || !tw_vec_fill(&space->views, 1)) {
		free(space);
		return tw_fail_memory(err);
	}
	*out = space;
	return true;
}

void tw_space_destroy(struct tw_space **space)
{
	if (!*space)
		return;
	tw_vec_each(view, &(*space)->views)
		release(view->root);
	tw_vec_free(&(*space)->views);
	free(*space);
	*space = NULL;
}

bool tw_space_map(struct tw_space *space, uint64_t time, const struct tw_mapping *mapping,
		  struct tw_error *err)
{
	if (mapping->start >= mapping->end)
		return true;
	struct tw_view *last = tw_vec_last(&space->views);
	if (replaces(last->root, mapping) &&
	    !begin_view(space, time, hold(last->root), last->program, err))
		return false;
	struct node **root = &tw_vec_last(&space->views)->root;
	return (cut(root, mapping->start) && cut(root, mapping->end) && put(root, mapping)) ||
	       tw_fail_memory(err);
}

bool tw_space_exec(struct tw_space *space, uint64_t time, struct tw_error *err)
{
	return begin_view(space, time, NULL, tw_vec_last(&space->views)->program + 1, err);
}

bool tw_space_fork(struct tw_space *space, uint64_t time, const struct tw_space *parent,
		   struct tw_error *err)
{
	const struct tw_view *last = tw_vec_last(&space->views);
	// A child's first events can bear an earlier time than the record of its fork.
	bool is_new = space->views.len == 1 && !last->root;
	return begin_view(space, is_new ? 0 : time, hold(tw_vec_last(&parent->views)->root),
			  last->program + !is_new, err);
}

const struct tw_view *tw_space_view(const struct tw_space *space, uint64_t time, uint64_t *until)
{
	size_t low = 0, high = space->views.len;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;
		if (space->views.items[middle].from <= time)
			low = middle;
		else
			high = middle;
	}
	if (until)
		*until = high < space->views.len ? space->views.items[high].from : UINT64_MAX;
	return &space->views.items[low];
}

uint32_t tw_view_exec_count(const struct tw_view *view)
{
	return view->program;
}

const struct tw_mapping *tw_view_find(const struct tw_view *view, uint64_t address)
{
	return find(view->root, address);
}

struct tw_location tw_view_locate(const struct tw_view *view, uint64_t address)
{
	const struct tw_mapping *mapping = tw_view_find(view, address);
	struct tw_location location = { .mapping = mapping, .address = address };
	if (!mapping)
		return location;
	if (mapping->object && mapping->object->load)
		location.image = mapping->object->load(mapping->object);
	location.address -= location.image
				    ? tw_image_bias(location.image, mapping->start, mapping->offset)
				    : mapping->start - mapping->offset;
	return location;
}
