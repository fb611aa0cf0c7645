/* The few settings of the caller's that git needs inside. The rest may hold credentials. */
#pragma once

/* Each may be NULL. */
typedef struct {
    char *name;
    char *email;
    char *default_branch;
    char *ignore_file;
} GitUser;

/* Follows `include`, and `includeIf "gitdir:..."` for `git_directory`, which may be NULL. */
void git_user_read(GitUser *user, const char *home, const char *git_directory);
void git_user_done(GitUser *user);
