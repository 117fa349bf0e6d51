/* sudo.h: under sudo, makes recordings and cached images belong to the invoking user. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// The root of that user's build-id cache, which the caller frees. Null if there is no such user.
char *tw_sudo_cache(void);
// Makes that user the owner of an open file, if there is such a user and it is allowed.
void tw_sudo_chown(int fd);

struct tw_sudo_ids {
	bool changed;
	uid_t uid;
	gid_t gid;
};

struct tw_sudo_ids tw_sudo_become_user(void);
void tw_sudo_restore(const struct tw_sudo_ids *saved);

// To the end of the scope, this thread uses files as that user, if there is one. So a symlink in
// their cache cannot redirect root's writes.
#define tw_act_as_sudo_user() \
	tw_cleanup(tw_sudo_restore) __attribute__((unused)) struct tw_sudo_ids saved_ = \
		tw_sudo_become_user()
