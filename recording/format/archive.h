/* archive.h: unpacks a bundle, a `perf archive` or a compressed recording.
 *
 * Invariant: members are unpacked into unlinked temporary files. So a hostile member name cannot
 * write anywhere, and nothing is left behind even if tickwise is killed. */
#pragma once

#include "base/units.h"
#include "base/vec.h"

// The extended attribute that holds a bundle member's CRC-32. The build-id alone would not reveal
// that the code was corrupted in transit.
#define TW_MEMBER_CHECKSUM "user.tickwise.crc32"

struct tw_shown tw_member_checksum(uint32_t crc);

struct tw_member {
	char *name; // in the archive; untrusted
	char *path; // opens the unpacked file
	int fd;
	bool damaged;
};

typedef TW_VEC(struct tw_member) tw_members;

// Appends the regular files of a tar archive, or the content of a compressed file. Any other file
// appends nothing. A truncated archive gives the members that it has, and a warning.
bool tw_archive_unpack(const char *path, FILE *notes, tw_members *members, struct tw_error *err);
void tw_members_free(tw_members *members);
