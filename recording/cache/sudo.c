#include "recording/cache/sudo.h"

#include "base/buffer.h"
#include "base/units.h"

#include <pwd.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_id(const char *variable, id_t *id)
{
	const char *text = getenv(variable);
	struct tw_error ignored;
	uint64_t value = 0;
	bool valid = text && tw_parse_count(text, &value, &ignored) && value < UINT32_MAX;
	*id = value;
	return valid;
}

// Gives the invoking user's ids. False unless this process is root on behalf of another user.
static bool invoking_user(uid_t *uid, gid_t *gid)
{
	return !geteuid() && read_id("SUDO_UID", uid) && read_id("SUDO_GID", gid) && *uid;
}

char *tw_sudo_cache(void)
{
	uid_t uid;
	gid_t gid;
	if (!invoking_user(&uid, &gid))
		return NULL;
	// sudo usually sets HOME to root's, but `sudo -E` leaves it.
	const char *home = getenv("HOME");
	struct stat status;
	struct passwd entry, *found = NULL;
	char strings[4096];
	if (!home || stat(home, &status) || status.st_uid != uid) {
		getpwuid_r(uid, &entry, strings, sizeof(strings), &found);
		home = found ? found->pw_dir : NULL;
	}
	return home ? tw_asprintf("%s/.debug", home) : NULL;
}

void tw_sudo_chown(int fd)
{
	uid_t uid;
	gid_t gid;
	struct stat status;
	if (invoking_user(&uid, &gid) && !fstat(fd, &status) && S_ISREG(status.st_mode))
		(void)!fchown(fd, uid, gid);
}

struct tw_sudo_ids tw_sudo_become_user(void)
{
	struct tw_sudo_ids ids = { 0 };
	ids.changed = invoking_user(&ids.uid, &ids.gid);
	if (ids.changed) {
		ids.gid = setfsgid(ids.gid);
		ids.uid = setfsuid(ids.uid);
	}
	return ids;
}

void tw_sudo_restore(const struct tw_sudo_ids *saved)
{
	if (saved->changed) {
		setfsuid(saved->uid);
		setfsgid(saved->gid);
	}
}
