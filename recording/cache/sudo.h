/* sudo.h: under sudo, makes recordings and cached images belong to the invoking user. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Gives the invoking user's ids. False unless this process is root on behalf of another user.
bool tw_sudo_user(uid_t *uid, gid_t *gid);
// The root of that user's build-id cache, which the caller frees. Null if there is no such user.
char *tw_sudo_cache(void);
// Makes that user the owner of an open file, if there is such a user and it is allowed.
void tw_sudo_chown(int fd);
