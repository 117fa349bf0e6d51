/* owner.h: the user who ran sudo, to whom what we write belongs. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct tw_owner {
	uid_t uid;
	gid_t gid;
};

// False unless we are root on behalf of another user.
bool tw_sudo_owner(struct tw_owner *out);
// The root of that user's build-id cache, which the caller frees. Null if there is no such user.
char *tw_sudo_cache(void);
// Gives an open file to that user, if there is one and the file system allows it.
void tw_sudo_hand_over(int fd);
