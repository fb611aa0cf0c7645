#include "plan/git_setup.h"

#include <string.h>

#include "base/account.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "git/config.h"
#include "git/index.h"
#include "git/user.h"
#include "plan/environment.h"
#include "plan/placing.h"

#define SYSTEM_CONFIG OWN_DIRECTORY "/git/config"
#define WORKSPACE_CONFIG OWN_DIRECTORY "/git/workspace"
#define ATTRIBUTES OWN_DIRECTORY "/git/attributes"
#define EXCLUDES OWN_DIRECTORY "/git/excludes"

static void add_setting(Buffer *config, const char *section, const char *name, const char *value)
{
    if (value) {
        buffer_format(config, "[%s]\n\t%s = ", section, name);
        git_config_add_quoted(config, value);
        buffer_add_char(config, '\n');
    }
}

/* Where the caller's own home or ~/.config is granted, git finds the real files. */
static void place_in_home(Plan *plan, const char *name, const Buffer *text)
{
    AUTO_FREE char *path = path_join(plan->home, name);
    const Mount *outer = layout_find(&plan->layout, path);
    if (text->size > 0 && outer && outer->kind == MOUNT_PRIVATE) {
        place_text(plan, path, buffer_text(text));
    }
}

static void add_user(Plan *plan, Buffer *ignored)
{
    CLEANUP(git_user_done) GitUser user = {0};
    git_user_read(&user, plan->home, plan->git.directory);

    AUTO_BUFFER Buffer config = {0};
    add_setting(&config, "user", "name", user.name);
    add_setting(&config, "user", "email", user.email);
    add_setting(&config, "init", "defaultBranch", user.default_branch);
    /* Root's files show another owner inside, which would make git read every one again. */
    add_setting(&config, "core", "checkStat", account_is_root() ? "minimal" : NULL);
    place_in_home(plan, ".config/git/config", &config);

    if (user.ignore_file) {
        read_file(AT_FDCWD, user.ignore_file, MIB, ignored);
    }
    place_in_home(plan, ".config/git/ignore", ignored);
}

typedef struct {
    Plan *plan;
    List hidden; /* below the workspace, sorted */
} IndexSearch;

static void add_stand_in(Plan *plan, const GitIndexEntry *entry)
{
    AUTO_FREE char *path = path_join(plan->workspace, entry->path);
    AUTO_FREE char *plain = path_absolute("/", path);
    Mount *mount = layout_find(&plan->layout, path);
    struct stat status;
    if (!text_equals(path, plain) || !mount || stat_exactly(AT_FDCWD, path, &status) < 0 ||
        !S_ISREG(status.st_mode) || (mount->kind != MOUNT_STAGED && mount->kind != MOUNT_MASK)) {
        return;
    }

    mode_t mode = entry->mode & S_IXUSR ? 0755 : 0644;
    StandIn stand_in = {text_copy(path_below(path, mount->path)), mode, entry->size};
    APPEND(mount->stand_ins, mount->stand_in_count, stand_in);
    list_add(&plan->tracked, entry->path);
}

static bool visit_entry(const GitIndexEntry *entry, void *context)
{
    IndexSearch *search = context;
    const List *tracked = &search->plan->tracked;
    bool is_repeat =
        tracked->count > 0 && strcmp(tracked->items[tracked->count - 1], entry->path) >= 0;
    if (!is_repeat && S_ISREG(entry->mode) && path_is_within(entry->path, &search->hidden)) {
        add_stand_in(search->plan, entry);
    }

    /* Entries are sorted, so a large index is not read beyond the last hidden path's first letter.
     */
    const char *last = search->hidden.items[search->hidden.count - 1];
    return (unsigned char)entry->path[0] <= (unsigned char)last[0];
}

static void sort_hidden(Plan *plan)
{
    IndexSearch search = {.plan = plan};
    for (size_t i = 0; i < plan->hidden.count; i++) {
        const char *below = path_below(plan->hidden.items[i], plan->workspace);
        if (below && !git_is_internal_path(below)) {
            list_add(&search.hidden, below);
        }
    }

    AUTO_CLOSE int index = search.hidden.count > 0 ? git_repository_open_index(&plan->git) : -1;
    if (index >= 0) {
        git_index_read(index, git_repository_hash_size(&plan->git), visit_entry, &search);
    }
    for (size_t i = 0; i < search.hidden.count; i++) {
        if (!list_search(&plan->tracked, search.hidden.items[i])) {
            list_add(&plan->untracked, search.hidden.items[i]);
        }
    }
    list_done(&search.hidden);
}

/* A pattern that matches this path and, but for its white space, no other. */
static void add_literal(Buffer *pattern, const char *path)
{
    for (; *path; path++) {
        if (strchr("*?[\\", *path)) {
            buffer_add_char(pattern, '\\');
        }
        buffer_add_char(pattern, strchr(" \t\r\n\"", *path) ? '?' : *path);
    }
}

static void add_patterns(Buffer *lines, const List *paths, const char *ending)
{
    for (size_t i = 0; i < paths->count; i++) {
        buffer_add_char(lines, '/');
        add_literal(lines, paths->items[i]);
        buffer_add_text(lines, ending);
    }
}

/* The settings hold for the workspace's repository alone, not for those that a test suite makes. */
static void point_git_at_settings(Plan *plan)
{
    AUTO_BUFFER Buffer condition = {0};
    buffer_add_text(&condition, "gitdir:");
    add_literal(&condition, plan->git.directory);

    AUTO_BUFFER Buffer config = {0};
    buffer_add_text(&config, "[include]\n\tpath = /etc/gitconfig\n[includeIf ");
    git_config_add_quoted(&config, buffer_text(&condition));
    buffer_add_text(&config, "]\n\tpath = " WORKSPACE_CONFIG "\n");
    place_text(plan, SYSTEM_CONFIG, buffer_text(&config));
    environment_set(&plan->environment, "GIT_CONFIG_SYSTEM", SYSTEM_CONFIG);
}

static void disguise_hidden(Plan *plan, Buffer *ignored)
{
    /* A mask is an empty file, which `git add -A` would commit. A whiteout is nothing at all. */
    bool has_masks = plan->policy->workspace != WORKSPACE_STAGED && plan->untracked.count > 0;
    if (plan->tracked.count == 0 && !has_masks) {
        return;
    }

    AUTO_BUFFER Buffer attributes = {0};
    add_patterns(&attributes, &plan->tracked, " filter=cordon-hidden -text\n");
    place_text(plan, ATTRIBUTES, buffer_text(&attributes));

    buffer_add_char(ignored, '\n');
    add_patterns(ignored, &plan->untracked, "\n");
    place_text(plan, EXCLUDES, buffer_text(ignored));

    place_text(plan, WORKSPACE_CONFIG,
               "[core]\n\tattributesFile = " ATTRIBUTES "\n\texcludesFile = " EXCLUDES "\n"
               "[filter \"cordon-hidden\"]\n\tclean = git cat-file blob :0:%f\n");
    point_git_at_settings(plan);
}

void plan_git(Plan *plan)
{
    AUTO_BUFFER Buffer ignored = {0};
    add_user(plan, &ignored);
    if (plan->git.directory && !is_concealed(plan, plan->git.directory)) {
        sort_hidden(plan);
        disguise_hidden(plan, &ignored);
    }
}
