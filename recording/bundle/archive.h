/* archive.h: unpacks a bundle, a `perf archive` or a compressed recording.
 *
 * Invariant: members become files that have no name, so whatever an archive calls them, nothing
 * is written outside it, and nothing is left behind however we end. */
#pragma once

#include "base/units.h"
#include "base/vec.h"

// The extended attribute in which a bundle has each member's CRC-32. A build-id alone would not
// show that code has been damaged on its way.
#define TW_MEMBER_CHECKSUM "user.tickwise.crc32"

struct tw_shown tw_member_checksum(uint32_t crc);

struct tw_member {
	char *name; // in the archive; untrusted
	char *path; // opens the unpacked file
	int fd;
	bool damaged;
};

typedef TW_VEC(struct tw_member) tw_members;

// Adds the regular files of a tar archive, or the content of a compressed file. Any other file
// adds nothing. One that is cut off gives what it holds, and a note.
bool tw_archive_unpack(const char *path, FILE *notes, tw_members *members, struct tw_error *err);
void tw_members_free(tw_members *members);
