/* debug_files.c: the input is a DWARF package, or a file with MiniDebugInfo. */
#include "base/cleanup.h"
#include "base/file.h"
#include "image/dwarf/package.h"
#include "tests/fuzz/harness.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	tw_cleanup(tw_close_fd) int fd = memfd_create("input", MFD_CLOEXEC);
	tw_fuzz_require(fd >= 0 && tw_write_all(fd, data, len));
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	tw_cleanup(tw_package_close) struct tw_package package = { 0 };
	tw_cleanup(tw_elf_close) struct tw_elf mini = { 0 };
	bool is_package = tw_package_open(path, &package);
	if (package.elf.handle)
		tw_elf_open_mini_debug_info(&package.elf, &mini);
	if (!is_package)
		return 0;
	tw_map_each(unit, &package.rows) {
		tw_cleanup(tw_elf_builder_free) struct tw_elf_builder dwo = { 0 };
		tw_fuzz_require(!tw_package_extract(&package, unit->key, &dwo) ||
				tw_elf_builder_finish(&dwo));
	}
	return 0;
}
