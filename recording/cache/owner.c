#include "recording/cache/owner.h"

#include "base/units.h"

#include <pwd.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_id(const char *variable, uint64_t *id)
{
	const char *text = getenv(variable);
	struct tw_error ignored;
	return text && tw_parse_count(text, id, &ignored) && *id < UINT32_MAX;
}

bool tw_sudo_owner(struct tw_owner *out)
{
	uint64_t uid, gid;
	if (geteuid() || !read_id("SUDO_UID", &uid) || !read_id("SUDO_GID", &gid) || !uid)
		return false;
	*out = (struct tw_owner){ uid, gid };
	return true;
}

char *tw_sudo_cache(void)
{
	struct tw_owner owner;
	if (!tw_sudo_owner(&owner))
		return NULL;
	// sudo usually sets HOME to root's, but `sudo -E` leaves it.
	const char *home = getenv("HOME");
	struct stat status;
	struct passwd entry, *found = NULL;
	char strings[4096];
	if (!home || stat(home, &status) || status.st_uid != owner.uid) {
		getpwuid_r(owner.uid, &entry, strings, sizeof(strings), &found);
		home = found ? found->pw_dir : NULL;
	}
	char *root;
	return home && asprintf(&root, "%s/.debug", home) >= 0 ? root : NULL;
}

void tw_sudo_hand_over(int fd)
{
	struct tw_owner owner;
	struct stat status;
	if (tw_sudo_owner(&owner) && !fstat(fd, &status) && S_ISREG(status.st_mode))
		(void)!fchown(fd, owner.uid, owner.gid);
}
