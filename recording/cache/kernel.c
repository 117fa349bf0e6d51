#include "recording/cache/kernel.h"

#include "base/cleanup.h"
#include "image/elf/build_id.h"
#include "image/image.h"
#include "recording/cache/cache.h"
#include "recording/cache/identity.h"
#include "recording/cache/sudo.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>

struct kcore_search {
	const struct tw_search *search;
	const struct tw_kernel_identity *kernel;
	struct tw_kcore *found;
};

// A copy from another boot has the kernel, or at least its modules, at other addresses.
static bool fits(const struct tw_kcore *kcore, const struct tw_kernel_identity *kernel)
{
	const struct tw_mapped *text = &kcore->files[TW_KCORE_TEXT];
	if (kernel->copy_id.len)
		return tw_build_id_equal(kernel->copy_id, tw_content_id(text->data, text->len));
	uint64_t address =
		kernel->address ? tw_kallsyms_address(&kcore->kallsyms, kernel->symbol) : 0;
	if (address && address != kernel->address)
		return false;
	tw_vec_each(loaded, &kernel->modules) {
		const struct tw_kernel_module *module =
			tw_kallsyms_module(&kcore->kallsyms, loaded->name);
		if (module && module->start && module->start != loaded->start)
			return false;
	}
	return true;
}

// `shown` names the copy in a note about what is wrong with it. With null, there is no note.
static bool try_files(struct kcore_search *wanted, const char *const paths[TW_KCORE_FILES],
		      const char *shown)
{
	FILE *notes = shown ? wanted->search->notes : NULL;
	tw_cleanup(tw_kcore_close) struct tw_kcore *kcore = NULL;
	struct tw_error err;
	if (!tw_kcore_open(paths, &kcore, &err))
		tw_note(notes, "the kernel's code in %s is not used: %s", shown, err.cause);
	else if (!fits(kcore, wanted->kernel))
		tw_note(notes, "the kernel's code in %s is not that which ran, so it is not used",
			shown);
	else
		wanted->found = tw_take(kcore);
	return wanted->found;
}

// Takes ownership of `folder`, which may be null.
static bool try_folder(struct kcore_search *wanted, char *folder, bool expected)
{
	tw_cleanup(tw_free) char *owned = folder;
	char texts[TW_KCORE_FILES][PATH_MAX];
	const char *paths[TW_KCORE_FILES];
	for (size_t i = 0; i < TW_KCORE_FILES; i++) {
		paths[i] = texts[i];
		if (!owned ||
		    snprintf(texts[i], PATH_MAX, "%s/%s", owned, tw_kcore_file_name(i)) >= PATH_MAX)
			return false;
	}
	// A folder that may not be read is tried, so that the note says why it is of no use.
	return (!access(paths[TW_KCORE_TEXT], F_OK) || (errno == EACCES && !access(owned, F_OK))) &&
	       try_files(wanted, paths, expected ? owned : NULL);
}

// The user may name the file `data` in perf's folder, in place of the folder.
static bool try_beside_data(struct kcore_search *wanted, const char *recording)
{
	const char *name = basename(recording);
	return !strcmp(name, "data") &&
	       try_folder(wanted,
			  tw_asprintf("%.*s" TW_KCORE_FOLDER, (int)(name - recording), recording),
			  true);
}

static bool try_members(struct kcore_search *wanted)
{
	const struct tw_search *search = wanted->search;
	const char *paths[TW_KCORE_FILES] = { 0 };
	for (size_t i = 0; i < search->count; i++) {
		const char *inside =
			search->names[i] ? strstr(search->names[i], TW_KCORE_FOLDER "/") : NULL;
		for (size_t file = 0; inside && file < TW_KCORE_FILES; file++)
			if (!paths[file] &&
			    !strcmp(inside + sizeof(TW_KCORE_FOLDER), tw_kcore_file_name(file)))
				paths[file] = search->paths[i];
	}
	return paths[TW_KCORE_TEXT] && paths[TW_KCORE_KALLSYMS] &&
	       try_files(wanted, paths, "the bundle");
}

// `perf buildid-cache --kcore` makes a folder for each copy, named by the time. The latest that
// fits is taken.
static bool try_perf_copies(struct kcore_search *wanted, const char *root)
{
	tw_cleanup(tw_free) char *folder = tw_asprintf(
		"%s/[kernel.kcore]/%s", root, tw_build_id_show(wanted->kernel->build_id).text);
	struct dirent **entries = NULL;
	for (int left = folder ? scandir(folder, &entries, NULL, alphasort) : 0; left-- > 0;) {
		if (!wanted->found && *entries[left]->d_name != '.')
			try_folder(wanted, tw_asprintf("%s/%s", folder, entries[left]->d_name),
				   false);
		free(entries[left]);
	}
	free(entries);
	return wanted->found;
}

static bool try_cache(struct kcore_search *wanted, const char *root)
{
	struct tw_build_id id = wanted->kernel->copy_id;
	if (!id.len)
		return root && wanted->kernel->build_id.len && try_perf_copies(wanted, root);
	if (!root || !try_folder(wanted, tw_cache_path(root, id, NULL), true))
		return false;
	tw_cache_mark_used(root, id);
	return true;
}

struct tw_kcore *tw_find_kcore(const struct tw_object_table *objects, const char *recording,
			       const struct tw_kernel_identity *kernel)
{
	struct kcore_search wanted = { tw_object_table_search(objects), kernel, NULL };
	tw_cleanup(tw_free) char *own = tw_cache_root();
	tw_cleanup(tw_free) char *sudo = tw_sudo_cache();
	if (try_folder(&wanted, tw_asprintf("%s/" TW_KCORE_FOLDER, recording), true) ||
	    try_beside_data(&wanted, recording) || try_members(&wanted))
		return wanted.found;
	for (size_t i = 0; i < wanted.search->count; i++) {
		const char *path = wanted.search->paths[i];
		if (!wanted.search->names[i] &&
		    (try_folder(&wanted, strdup(path), true) ||
		     try_folder(&wanted, tw_asprintf("%s/" TW_KCORE_FOLDER, path), true) ||
		     try_cache(&wanted, path)))
			return wanted.found;
	}
	if (!try_cache(&wanted, own))
		try_cache(&wanted, sudo);
	return wanted.found;
}

static bool open_named_vmlinux(const struct tw_search *search,
			       const struct tw_kernel_identity *kernel, struct tw_image **out,
			       struct tw_error *err)
{
	const char *remedy = "give the uncompressed vmlinux of the kernel that was traced";
	tw_cleanup(tw_image_close) struct tw_image *image = NULL;
	if (!tw_image_open(TW_KERNEL_IMAGE, search->vmlinux, search, &image, err)) {
		tw_error_remedy(err, "%s", remedy);
		return false;
	}
	if (!tw_image_is_kernel(image))
		return tw_fail(err, TW_BAD_INPUT, remedy, "%s holds no kernel code",
			       search->vmlinux);
	if (!kernel->build_id.len)
		tw_note(search->notes,
			"the recording has no build-id for the kernel, so %s is used unchecked",
			search->vmlinux);
	else if (!tw_build_id_equal(tw_image_build_id(image), kernel->build_id))
		return tw_fail(err, TW_BAD_INPUT, remedy,
			       "%s is not the kernel that ran, whose build-id is %s",
			       search->vmlinux, tw_build_id_show(kernel->build_id).text);
	*out = tw_take(image);
	return true;
}

// The places in which perf looks.
static struct tw_image *open_installed_vmlinux(const struct tw_search *search,
					       const struct tw_kernel_identity *kernel)
{
	static const struct {
		const char *before, *after; // the release; with a null `after`, the path has none
	} places[] = {
		{ "vmlinux", NULL },
		{ "/boot/vmlinux", NULL },
		{ "/boot/vmlinux-", "" },
		{ "/usr/lib/debug/boot/vmlinux-", "" },
		{ "/lib/modules/", "/build/vmlinux" },
		{ "/usr/lib/debug/lib/modules/", "/vmlinux" },
		{ "/usr/lib/debug/boot/vmlinux-", ".debug" },
	};
	const char *release =
		kernel->release && !strchr(kernel->release, '/') ? kernel->release : "";
	struct tw_image *image = NULL;
	for (size_t i = 0; !image && i < TW_COUNT(places); i++) {
		tw_cleanup(tw_free) char *path =
			tw_asprintf("%s%s%s", places[i].before, places[i].after ? release : "",
				    places[i].after ?: "");
		if (path)
			image = tw_code_open_checked(TW_KERNEL_IMAGE, path, kernel->build_id,
						     search);
	}
	return image;
}

bool tw_find_vmlinux(struct tw_object_table *objects, const struct tw_kernel_identity *kernel,
		     struct tw_image **out, struct tw_error *err)
{
	const struct tw_search *search = tw_object_table_search(objects);
	*out = NULL;
	if (search->vmlinux)
		return open_named_vmlinux(search, kernel, out, err);
	if (!kernel->build_id.len)
		return true;
	*out = open_installed_vmlinux(search, kernel)
		       ?: tw_object_table_find(objects, TW_KERNEL_IMAGE, kernel->build_id);
	if (*out && !tw_image_is_kernel(*out))
		tw_image_close(out);
	return true;
}
