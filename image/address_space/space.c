/* space.c: stores the mappings in a persistent treap, whose versions share their nodes.
 *
 * Each view and each forked child holds a root, so neither copies the mappings, and a change copies
 * only the path that it touches. Invariant: a node with more than one reference never changes. */
#include "image/address_space/space.h"

#include "base/map.h"
#include "base/sort.h"

#include <pthread.h>

struct treap_node {
	struct tw_mapping mapping;
	struct treap_node *left, *right;
	uint32_t references, priority;
};

struct tw_view {
	uint64_t from;
	struct treap_node *root, *code;
	uint32_t exec_count;
	const struct tw_view *kernel; // or null
};

struct tw_space {
	TW_VEC(struct tw_view) views; // by time, from 0; changes go to the last
	const struct tw_space *kernel;
	// Each of `views` includes the kernel's first view. A pair with a later one is made when it
	// is asked for, since there may be thousands of processes and of patches to the kernel.
	struct tw_map pairs;
	pthread_mutex_t lock;
};

static struct treap_node *ref(struct treap_node *node)
{
	if (node)
		node->references++;
	return node;
}

static void unref(struct treap_node *node)
{
	// Freed nodes, linked by `left`, whose right child is still to be released.
	struct treap_node *pending = NULL;
	for (;;) {
		while (node && --node->references == 0) {
			struct treap_node *left = node->left;
			node->left = pending;
			pending = node;
			node = left;
		}
		if (!pending)
			return;
		struct treap_node *dead = pending;
		pending = dead->left;
		node = dead->right;
		free(dead);
	}
}

// Copies the shared nodes on the way to `start`, so that the tree may be split there.
static bool unshare_path(struct treap_node **link, uint64_t start)
{
	while (*link) {
		struct treap_node *node = *link;
		if (node->references > 1) {
			struct treap_node *copy = malloc(sizeof(*copy));
			if (!copy)
				return false;
			*copy = (struct treap_node){ node->mapping, ref(node->left),
						     ref(node->right), 1, node->priority };
			node->references--;
			*link = node = copy;
		}
		link = node->mapping.start < start ? &node->right : &node->left;
	}
	return true;
}

static void split(struct treap_node *node, uint64_t start, struct treap_node **below,
		  struct treap_node **rest)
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
static struct treap_node *join(struct treap_node *low, struct treap_node *high)
{
	struct treap_node *root, **link = &root;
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

// Inserts a mapping, and removes all that start inside it.
static bool put(struct treap_node **root, const struct tw_mapping *mapping)
{
	struct treap_node *node = malloc(sizeof(*node));
	if (!node || !unshare_path(root, mapping->start) || !unshare_path(root, mapping->end)) {
		free(node);
		return false;
	}
	// The priority depends on a heap address, so a crafted recording cannot unbalance the tree.
	uint64_t seed[] = { (uintptr_t)node, mapping->start };
	*node = (struct treap_node){ .mapping = *mapping,
				     .references = 1,
				     .priority = (uint32_t)tw_hash_bytes(seed, sizeof(seed)) };
	struct treap_node *below, *inside, *above;
	split(*root, mapping->start, &below, &above);
	split(above, mapping->end, &inside, &above);
	unref(inside);
	*root = join(join(below, node), above);
	return true;
}

static const struct tw_mapping *first_ending_after(const struct treap_node *node, uint64_t address)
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

static const struct tw_mapping *find(const struct treap_node *root, uint64_t address)
{
	const struct tw_mapping *found = first_ending_after(root, address);
	return found && found->start <= address ? found : NULL;
}

// Makes `address` a boundary between mappings.
static bool cut(struct treap_node **root, uint64_t address)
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
static bool replaces(const struct treap_node *root, const struct tw_mapping *mapping)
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

static void release(struct tw_view *view)
{
	unref(view->root);
	unref(view->code);
}

// The new view shares the mappings of `view`.
static bool begin_view(struct tw_space *space, uint64_t time, struct tw_view view,
		       struct tw_error *err)
{
	struct tw_view *last = tw_vec_last(&space->views);
	view = (struct tw_view){ TW_MAX(time, last->from), ref(view.root), ref(view.code),
				 view.exec_count, NULL };
	if (view.from == last->from) {
		release(last);
		*last = view;
		return true;
	}
	if (tw_vec_push(&space->views, view))
		return true;
	release(&view);
	return tw_fail_memory(err);
}

static bool overwrite(struct treap_node **root, const struct tw_mapping *mapping,
		      struct tw_error *err)
{
	return (cut(root, mapping->start) && cut(root, mapping->end) && put(root, mapping)) ||
	       tw_fail_memory(err);
}

bool tw_space_create(struct tw_space **out, struct tw_error *err)
{
	struct tw_space *space = calloc(1, sizeof(*space));
	if (!space || !tw_vec_fill(&space->views, 1)) {
		free(space);
		return tw_fail_memory(err);
	}
	space->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	*out = space;
	return true;
}

void tw_space_destroy(struct tw_space **space)
{
	if (!*space)
		return;
	tw_vec_each(view, &(*space)->views)
		release(view);
	tw_vec_free(&(*space)->views);
	tw_map_each(pair, &(*space)->pairs)
		free((void *)pair->value);
	tw_map_free(&(*space)->pairs);
	free(*space);
	*space = NULL;
}

bool tw_space_map(struct tw_space *space, uint64_t time, const struct tw_mapping *mapping,
		  struct tw_error *err)
{
	if (mapping->start >= mapping->end)
		return true;
	struct tw_view *last = tw_vec_last(&space->views);
	return (!replaces(last->root, mapping) || begin_view(space, time, *last, err)) &&
	       overwrite(&tw_vec_last(&space->views)->root, mapping, err);
}

bool tw_space_map_code(struct tw_space *space, uint64_t time, const struct tw_mapping *mapping,
		       bool replaces, struct tw_error *err)
{
	return (!replaces || begin_view(space, time, *tw_vec_last(&space->views), err)) &&
	       overwrite(&tw_vec_last(&space->views)->code, mapping, err);
}

bool tw_space_exec(struct tw_space *space, uint64_t time, struct tw_error *err)
{
	struct tw_view empty = { .exec_count = tw_vec_last(&space->views)->exec_count + 1 };
	return begin_view(space, time, empty, err);
}

bool tw_space_fork(struct tw_space *space, uint64_t time, const struct tw_space *parent,
		   struct tw_error *err)
{
	const struct tw_view *last = tw_vec_last(&space->views);
	// A child's first events can bear an earlier time than the record of its fork.
	bool is_new = space->views.len == 1 && !last->root;
	struct tw_view inherited = *tw_vec_last(&parent->views);
	inherited.exec_count = last->exec_count + !is_new;
	return begin_view(space, is_new ? 0 : time, inherited, err);
}

void tw_space_share_kernel(struct tw_space *space, const struct tw_space *kernel)
{
	space->kernel = kernel;
	tw_vec_each(view, &space->views)
		view->kernel = kernel->views.items;
}

// The index of the view at a time. Lowers `*until` to that view's end.
static size_t view_index(const struct tw_space *space, uint64_t time, uint64_t *until)
{
	size_t next = tw_vec_count_up_to(&space->views, time);
	if (until && next < space->views.len)
		*until = TW_MIN(*until, space->views.items[next].from);
	return next - 1;
}

// When memory runs out, the view has the kernel's first code.
static const struct tw_view *pair_views(struct tw_space *space, size_t own, size_t kernel)
{
	const struct tw_view *view = &space->views.items[own];
	pthread_mutex_lock(&space->lock);
	uint64_t *slot = tw_map_insert(&space->pairs, (uint64_t)own << 32 | kernel);
	struct tw_view *pair = slot ? (struct tw_view *)*slot : NULL;
	if (slot && !pair && (pair = malloc(sizeof(*pair)))) {
		*pair = *view;
		pair->kernel = &space->kernel->views.items[kernel];
		*slot = (uintptr_t)pair;
	}
	pthread_mutex_unlock(&space->lock);
	return pair ? pair : view;
}

const struct tw_view *tw_space_view(const struct tw_space *space, uint64_t time, uint64_t *until)
{
	if (until)
		*until = UINT64_MAX;
	size_t own = view_index(space, time, until);
	size_t kernel = space->kernel ? view_index(space->kernel, time, until) : 0;
	return kernel ? pair_views((struct tw_space *)space, own, kernel)
		      : &space->views.items[own];
}

uint32_t tw_view_exec_count(const struct tw_view *view)
{
	return view->exec_count;
}

const struct tw_mapping *tw_view_find(const struct tw_view *view, uint64_t address)
{
	if (view->kernel && tw_is_kernel_address(address))
		view = view->kernel;
	const struct tw_mapping *mapping = find(view->root, address);
	if (!view->code || (mapping && mapping->object && !mapping->object->anonymous))
		return mapping;
	return find(view->code, address) ?: mapping;
}

const struct tw_mapping *tw_view_code_from(const struct tw_view *view, uint64_t address)
{
	return first_ending_after(view->code, address);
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
