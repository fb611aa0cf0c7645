#include "git/ignore.h"

#include <fnmatch.h>
#include <string.h>

#include "base/account.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "git/config.h"
#include "git/repository.h"
#include "git/user.h"

#define LARGEST_IGNORE_FILE MIB
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct IgnoreLevel {
    char *directory;
    const char *top; /* of the repository that it lies in; NULL outside any */
    bool is_ignored; /* and with it all below */
    bool is_git_data;
    List patterns; /* from the weakest to the strongest */
} IgnoreLevel;

static void drop_trailing_spaces(char *line)
{
    char *end = line;
    for (char *next = line; *next; next++) {
        bool is_escaped = *next == '\\' && next[1];
        next += is_escaped;
        if (is_escaped || *next != ' ') {
            end = next + 1;
        }
    }
    *end = '\0';
}

/* Git matches nothing with such a pattern, where fnmatch takes the bracket for itself. */
static bool has_open_bracket(const char *pattern)
{
    bool is_open = false;
    for (const char *next = pattern; *next; next++) {
        if (*next == '\\' && next[1]) {
            next++;
        } else if (*next == '[' && !is_open) {
            is_open = true;
            next += next[1] == '!' || next[1] == '^';
            next += next[1] == ']';
        } else if (*next == ']') {
            is_open = false;
        }
    }
    return is_open;
}

/* A NUL ends the pattern of its line. */
static void add_line(const char *bytes, size_t size, List *patterns)
{
    size -= size > 0 && bytes[size - 1] == '\r';
    AUTO_FREE char *line = text_copy_part(bytes, strnlen(bytes, size));
    drop_trailing_spaces(line);
    if (*line && *line != '#' && !has_open_bracket(line)) {
        list_add(patterns, line);
    }
}

void git_ignore_parse(const char *bytes, size_t size, List *patterns)
{
    size_t mark_size = strlen(BYTE_ORDER_MARK);
    bool is_marked = size >= mark_size && memcmp(bytes, BYTE_ORDER_MARK, mark_size) == 0;
    for (size_t start = is_marked ? mark_size : 0; start < size;) {
        const char *end = memchr(bytes + start, '\n', size - start);
        size_t length = end ? (size_t)(end - bytes) - start : size - start;
        add_line(bytes + start, length, patterns);
        start += length + 1;
    }
}

static bool matches(const char *pattern, const char *path, bool is_directory)
{
    if (!strchr(pattern, '/')) {
        return fnmatch(pattern, path_name(path), 0) == 0;
    }
    bool wants_directory = text_ends_with(pattern, "/");
    if (wants_directory && !is_directory) {
        return false;
    }

    AUTO_FREE char *bare = text_copy_part(pattern, strlen(pattern) - wants_directory);
    if (!strchr(bare, '/')) {
        return fnmatch(bare, path_name(path), 0) == 0;
    }
    if (!strstr(bare, "**")) {
        return fnmatch(bare + (*bare == '/'), path, FNM_PATHNAME) == 0;
    }
    /* At the end, "**" means what is inside, and not the directory itself. */
    AUTO_FREE char *whole = path_join(bare, text_ends_with(bare, "/**") ? "*" : "");
    return path_matches(whole, path);
}

IgnoreAnswer git_ignore_match(const List *patterns, const char *path, bool is_directory)
{
    for (size_t i = patterns->count; i > 0; i--) {
        const char *pattern = patterns->items[i - 1];
        bool is_exception = *pattern == '!';
        if (matches(pattern + is_exception, path, is_directory)) {
            return is_exception ? IGNORE_NO : IGNORE_YES;
        }
    }
    return IGNORE_UNDECIDED;
}

static void read_patterns(const char *path, List *patterns)
{
    AUTO_BUFFER Buffer text = {0};
    if (path && read_file(AT_FDCWD, path, LARGEST_IGNORE_FILE, &text) == 0) {
        git_ignore_parse(buffer_text(&text), text.size, patterns);
    }
}

/* Git follows no link to this one. */
static void read_own_patterns(IgnoreLevel *level)
{
    AUTO_FREE char *path = path_join(level->directory, ".gitignore");
    AUTO_CLOSE int file = open_regular(AT_FDCWD, path);
    if (file >= 0) {
        read_patterns(fd_path(file).text, &level->patterns);
    }
}

static void read_user_patterns(IgnoreLevel *level, const GitRepository *repository)
{
    AUTO_FREE char *home = account_home();
    AUTO_FREE char *config = path_join(repository->common, "config");
    AUTO_FREE char *chosen = git_config_lookup(config, "core.excludesfile");
    if (chosen) {
        AUTO_FREE char *path = git_config_expand_path(home, level->directory, chosen);
        read_patterns(path, &level->patterns);
    } else if (home) {
        CLEANUP(git_user_done) GitUser user = {0};
        git_user_read(&user, home, repository->directory);
        read_patterns(user.ignore_file, &level->patterns);
    }
}

/* No rule from above reaches into a repository. */
static void start_repository_if_any(IgnoreLevel *level)
{
    CLEANUP(git_repository_done) GitRepository repository = {0};
    Error ignored;
    if (git_repository_find(&repository, level->directory, &ignored) < 0 || !repository.common) {
        return;
    }
    level->top = level->directory;
    level->is_ignored = false;

    AUTO_FREE char *exclude = path_join(repository.common, "info/exclude");
    read_user_patterns(level, &repository);
    read_patterns(exclude, &level->patterns);
}

/* The path lies in the directory of the last level. */
static bool is_ignored(const GitIgnore *ignore, const char *path, bool is_directory)
{
    const IgnoreLevel *last = &ignore->levels[ignore->count - 1];
    if (last->is_ignored || last->is_git_data || text_equals(path_name(path), ".git")) {
        return last->is_ignored;
    }

    for (size_t i = ignore->count; last->top && i > 0; i--) {
        const IgnoreLevel *level = &ignore->levels[i - 1];
        IgnoreAnswer answer =
            git_ignore_match(&level->patterns, path_below(path, level->directory), is_directory);
        if (answer != IGNORE_UNDECIDED || level->directory == last->top) {
            return answer == IGNORE_YES;
        }
    }
    return false;
}

static void enter(GitIgnore *ignore, const char *directory)
{
    IgnoreLevel level = {.directory = text_copy(directory)};
    if (ignore->count > 0) {
        const IgnoreLevel *above = &ignore->levels[ignore->count - 1];
        level.top = above->top;
        level.is_ignored = is_ignored(ignore, directory, true);
        level.is_git_data = above->is_git_data || text_equals(path_name(directory), ".git");
    }

    start_repository_if_any(&level);
    if (level.top && !level.is_ignored && !level.is_git_data) {
        read_own_patterns(&level);
    }
    APPEND(ignore->levels, ignore->count, level);
}

static void leave(GitIgnore *ignore)
{
    IgnoreLevel *level = &ignore->levels[--ignore->count];
    free(level->directory);
    list_done(&level->patterns);
}

const char *git_ignore_find(GitIgnore *ignore, const char *path, bool is_directory)
{
    AUTO_FREE char *parent = path_parent(path);
    if (ignore->count == 0) {
        enter(ignore, "/");
    }

    const char *rest = NULL;
    while (!(rest = path_below(parent, ignore->levels[ignore->count - 1].directory))) {
        leave(ignore);
    }
    while (*rest) {
        const char *end = strchrnul(rest, '/');
        AUTO_FREE char *directory = text_copy_part(parent, (size_t)(end - parent));
        enter(ignore, directory);
        rest = *end ? end + 1 : end;
    }
    return is_ignored(ignore, path, is_directory) ? ignore->levels[ignore->count - 1].top : NULL;
}

void git_ignore_done(GitIgnore *ignore)
{
    while (ignore->count > 0) {
        leave(ignore);
    }
    free(ignore->levels);
    ignore->levels = NULL;
}
