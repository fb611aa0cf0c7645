#include "git/user.h"

#include <ctype.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "git/config.h"

enum { MOST_FILES = 32 };

typedef struct {
    GitUser *user;
    const char *home;
    const char *git_directory;
    const char *directory; /* of the file that is being read */
    int files_read;
} Reading;

static char *expand(const Reading *reading, const char *path)
{
    return git_config_expand_path(reading->home, reading->directory, path);
}

static void lower_case(char *text)
{
    for (; *text; text++) {
        *text = (char)tolower((unsigned char)*text);
    }
}

static bool is_included_here(const Reading *reading, const char *key)
{
    const char *caseless = text_after(key, "includeif.gitdir/i:");
    const char *condition = caseless ? caseless : text_after(key, "includeif.gitdir:");
    if (!condition || !reading->git_directory || !text_ends_with(condition, ".path")) {
        return false;
    }

    AUTO_FREE char *written = text_copy_part(condition, strlen(condition) - strlen(".path"));
    bool is_anchored = written[0] == '/' || text_after(written, "~/") || text_after(written, "./");
    AUTO_FREE char *start = is_anchored ? expand(reading, written) : path_join("**", written);
    AUTO_FREE char *pattern = path_join(start, text_ends_with(written, "/") ? "**" : "");
    AUTO_FREE char *directory = text_copy(reading->git_directory);
    if (caseless) {
        lower_case(pattern);
        lower_case(directory);
    }
    return path_matches(pattern, directory);
}

static void read_config(Reading *reading, const char *path);

static void take_setting(const char *key, const char *value, void *context)
{
    Reading *reading = context;
    if (text_equals(key, "user.name")) {
        text_replace(&reading->user->name, value);
    } else if (text_equals(key, "user.email")) {
        text_replace(&reading->user->email, value);
    } else if (text_equals(key, "init.defaultbranch")) {
        text_replace(&reading->user->default_branch, value);
    } else if (text_equals(key, "core.excludesfile")) {
        free(reading->user->ignore_file);
        reading->user->ignore_file = expand(reading, value);
    } else if (text_equals(key, "include.path") || is_included_here(reading, key)) {
        AUTO_FREE char *path = expand(reading, value);
        read_config(reading, path);
    }
}

static void read_config(Reading *reading, const char *path)
{
    if (reading->files_read == MOST_FILES) {
        return;
    }
    reading->files_read++;

    const char *outer_directory = reading->directory;
    AUTO_FREE char *directory = path_parent(path);
    reading->directory = directory;
    git_config_parse_file(path, take_setting, reading);
    reading->directory = outer_directory;
}

void git_user_read(GitUser *user, const char *home, const char *git_directory)
{
    Reading reading = {.user = user, .home = home, .git_directory = git_directory};

    const char *config_home = getenv("XDG_CONFIG_HOME");
    AUTO_FREE char *directory = config_home && config_home[0] == '/'
                                    ? path_join(config_home, "git")
                                    : path_join(home, ".config/git");
    user->ignore_file = path_join(directory, "ignore");

    const char *only_file = getenv("GIT_CONFIG_GLOBAL");
    if (only_file) {
        read_config(&reading, only_file);
        return;
    }

    AUTO_FREE char *first = path_join(directory, "config");
    AUTO_FREE char *second = path_join(home, ".gitconfig");
    read_config(&reading, first);
    read_config(&reading, second);
}

void git_user_done(GitUser *user)
{
    free(user->name);
    free(user->email);
    free(user->default_branch);
    free(user->ignore_file);
    *user = (GitUser){0};
}
