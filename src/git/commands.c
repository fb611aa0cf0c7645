#include "git/commands.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/account.h"
#include "base/path.h"
#include "base/text.h"
#include "git/config.h"

enum { MOST_FILES = 100 };

#define QUOTES "\"'"
#define BLANKS " \t\n"
#define SIGNS ";&|!()<>`="

/* Those that git runs in the course of other work, which leaves out aliases and tools. */
static const char *const COMMAND_KEYS[] = {
    "core.alternaterefscommand",
    "core.askpass",
    "core.editor",
    "core.fsmonitor",
    "core.gitproxy",
    "core.pager",
    "core.sshcommand",
    "credential.*helper",
    "diff.*.command",
    "diff.*.textconv",
    "diff.external",
    "filter.*",
    "gc.recentobjectshook",
    "gpg.*program",
    "gpg.ssh.defaultkeycommand",
    "hook.*.command",
    "interactive.difffilter",
    "merge.*.driver",
    "pager.*",
    "remote.*.receivepack",
    "remote.*.uploadpack",
    "sequence.editor",
    "submodule.*.update",
    "trailer.*.cmd",
    "trailer.*.command",
    "uploadpack.packobjectshook",
};

typedef struct {
    const char *top;
    const char *home;      /* or NULL */
    const char *directory; /* of the file that is being read */
    List files;
    List *paths;
} Reading;

/* Each new repository gets the hooks and the settings of the template. */
static bool names_hooks(const char *key)
{
    return text_equals(key, "core.hookspath") || text_equals(key, "init.templatedir");
}

static bool is_command(const char *key)
{
    for (size_t i = 0; i < LENGTH(COMMAND_KEYS); i++) {
        if (fnmatch(COMMAND_KEYS[i], key, 0) == 0) {
            return true;
        }
    }
    return false;
}

/* A change on the way to a ".." can make the value lead elsewhere, so the way counts too. */
static void add_path(const Reading *reading, const char *base, const char *value)
{
    list_adopt(reading->paths, git_config_expand_path(reading->home, base, value));
    if (strstr(value, "..")) {
        list_adopt(reading->paths, git_config_spell_path(reading->home, base, value));
    }
}

/* A word with a slash may name a program that is missing now, and that a sandbox would supply. */
static void add_if_file(const Reading *reading, const char *base, const char *word)
{
    AUTO_FREE char *path = git_config_spell_path(reading->home, base, word);
    struct stat status;
    if (stat(path, &status) == 0 ? S_ISREG(status.st_mode) : strchr(word, '/') != NULL) {
        add_path(reading, base, word);
    }
}

/* What a shell puts before the slash, as in $HOME/a or $(pwd)/a, is mostly the top or the home. */
static void add_if_computed(const Reading *reading, const char *word)
{
    const char *slash = word[0] == '$' || word[0] == '/' ? strchr(word, '/') : NULL;
    AUTO_FREE char *below = slash ? text_format(".%s", slash) : NULL;
    if (below) {
        add_if_file(reading, reading->top, below);
    }
    if (below && reading->home) {
        add_if_file(reading, reading->home, below);
    }
}

static void add_files_between(const Reading *reading, const char *command, const char *separators)
{
    bool is_computed = strpbrk(command, "$`") != NULL;
    while (*command) {
        size_t length = strcspn(command, separators);
        AUTO_FREE char *word = length < PATH_MAX ? text_copy_part(command, length) : NULL;
        if (word) {
            add_if_file(reading, reading->top, word);
        }
        if (word && is_computed) {
            add_if_computed(reading, word);
        }
        command += length + strspn(command + length, separators);
    }
}

/*
 * A name may hold a sign that elsewhere ends one. It may hold a space too: in quotes, or as the
 * whole value of a key that git gives to no shell.
 */
static void add_named_files(const Reading *reading, const char *command)
{
    add_files_between(reading, command, QUOTES BLANKS SIGNS);
    if (strpbrk(command, SIGNS)) {
        add_files_between(reading, command, QUOTES BLANKS ";&|!");
    }
    if (strpbrk(command, BLANKS SIGNS)) {
        add_files_between(reading, command, QUOTES);
    }
}

static void read_config(Reading *reading, const char *base, const char *name);

static void take_setting(const char *key, const char *value, void *context)
{
    Reading *reading = context;
    if (text_equals(key, "include.path") || fnmatch("includeif.*.path", key, 0) == 0) {
        read_config(reading, reading->directory, value);
    } else if (names_hooks(key) && *value) {
        add_path(reading, reading->top, value);
    } else if (is_command(key)) {
        add_named_files(reading, value);
    }
}

static void read_config(Reading *reading, const char *base, const char *name)
{
    AUTO_FREE char *path = name && *name ? git_config_expand_path(reading->home, base, name) : NULL;
    if (!path || reading->files.count == MOST_FILES || list_contains(&reading->files, path)) {
        return;
    }
    list_add(&reading->files, path);
    add_path(reading, base, name);

    const char *outer_directory = reading->directory;
    AUTO_FREE char *directory = path_parent(path);
    reading->directory = directory;
    git_config_parse_file(path, take_setting, reading);
    reading->directory = outer_directory;
}

void git_commands_list(const GitRepository *repository, const char *top, List *paths)
{
    AUTO_FREE char *home = account_home();
    Reading reading = {.top = top, .home = home, .paths = paths};
    const char *config_home = getenv("XDG_CONFIG_HOME");

    read_config(&reading, top, "/etc/gitconfig");
    read_config(&reading, top, getenv("GIT_CONFIG_SYSTEM"));
    read_config(&reading, top, getenv("GIT_CONFIG_GLOBAL"));
    read_config(&reading, top, "~/.gitconfig");
    read_config(&reading, top, "~/.config/git/config");
    if (config_home && config_home[0] == '/') {
        read_config(&reading, config_home, "git/config");
    }
    if (repository->common) {
        read_config(&reading, repository->common, "config");
        read_config(&reading, repository->directory, "config.worktree");
    }
    list_done(&reading.files);
}
