#include "git/repository.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/config.h"
#include "git/index.h"

static char *resolve(const char *base, const char *path)
{
    AUTO_FREE char *joined = path_join(path[0] == '/' ? "" : base, path);
    return realpath(joined, NULL);
}

/* Resolves the path that a one-line file in `directory` holds after `prefix`. */
static char *follow_pointer(const char *directory, const char *name, const char *prefix)
{
    AUTO_FREE char *path = path_join(directory, name);
    AUTO_BUFFER Buffer text = {0};
    if (read_file(AT_FDCWD, path, PATH_MAX, &text) < 0) {
        return NULL;
    }

    buffer_truncate(&text, strcspn(buffer_text(&text), "\r\n"));
    const char *target = text_after(buffer_text(&text), prefix);
    return target ? resolve(directory, target) : NULL;
}

/* A worktree's directory is COMMON/worktrees/NAME, and names the `.git` file that belongs to it. */
static char *common_of_worktree(const char *directory, const char *git_file)
{
    AUTO_FREE char *back = follow_pointer(directory, "gitdir", "");
    AUTO_FREE char *common = follow_pointer(directory, "commondir", "");
    if (!back || !common || !text_equals(back, git_file)) {
        return NULL;
    }

    AUTO_FREE char *parent = path_parent(directory);
    AUTO_FREE char *worktrees = path_join(common, "worktrees");
    return text_equals(parent, worktrees) ? take_text(&common) : NULL;
}

static bool names_worktree(const char *directory, const char *name, const char *workspace)
{
    AUTO_FREE char *config = path_join(directory, name);
    AUTO_FREE char *worktree = git_config_lookup(config, "core.worktree");
    AUTO_FREE char *back = worktree ? resolve(directory, worktree) : NULL;
    return back && text_equals(back, workspace);
}

/* `git sparse-checkout` moves the setting to the second file. */
static bool is_submodule_of(const char *directory, const char *workspace)
{
    return names_worktree(directory, "config", workspace) ||
           names_worktree(directory, "config.worktree", workspace);
}

static bool has_objects(const char *common)
{
    AUTO_FREE char *objects = path_join(common, "objects");
    return access(objects, F_OK) == 0;
}

int git_repository_find(GitRepository *repository, const char *workspace, Error *error)
{
    AUTO_FREE char *git = path_join(workspace, ".git");
    struct stat status;
    if (lstat(git, &status) < 0) {
        return 0;
    }
    if (S_ISDIR(status.st_mode)) {
        repository->directory = text_copy(git);
        repository->common = text_copy(git);
        return 0;
    }

    AUTO_FREE char *directory = follow_pointer(workspace, ".git", "gitdir: ");
    AUTO_FREE char *common = directory ? common_of_worktree(directory, git) : NULL;
    if (directory && !common && is_submodule_of(directory, workspace)) {
        common = text_copy(directory);
    }
    if (!common || !has_objects(common)) {
        return fail(error,
                    "%s leads to no git directory that points back to this workspace, so it "
                    "is not followed; if you trust it, give that directory with --read or --write",
                    git);
    }

    repository->directory = take_text(&directory);
    repository->common = take_text(&common);
    return 0;
}

void git_repository_done(GitRepository *repository)
{
    free(repository->directory);
    free(repository->common);
    *repository = (GitRepository){0};
}

char *git_top_above(const char *directory)
{
    AUTO_FREE char *git = path_join(directory, ".git");
    struct stat status;
    if (lstat(git, &status) == 0) {
        return text_copy(directory);
    }
    AUTO_FREE char *parent = path_parent(directory);
    return text_equals(parent, directory) ? NULL : git_top_above(parent);
}

int git_repository_open_index(const GitRepository *repository)
{
    if (!repository->directory) {
        errno = ENOENT;
        return -1;
    }
    AUTO_FREE char *path = path_join(repository->directory, "index");
    return open_regular(AT_FDCWD, path);
}

bool git_repository_may_have_split_index(const GitRepository *repository)
{
    AUTO_LIST List names = {0};
    list_directory(AT_FDCWD, repository->directory, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (text_after(names.items[i], "sharedindex.")) {
            return true;
        }
    }
    return false;
}

size_t git_repository_hash_size(const GitRepository *repository)
{
    AUTO_FREE char *config = path_join(repository->common, "config");
    AUTO_FREE char *format = git_config_lookup(config, "extensions.objectformat");
    return format && text_equals(format, "sha256") ? GIT_SHA256_SIZE : GIT_SHA1_SIZE;
}

/* Git also refuses the names that Windows would take for ".git": "git~1", ".git. " and so on. */
static bool starts_with_git_name(const char *text)
{
    static const char *const names[] = {".git", "git~1"};

    for (size_t i = 0; i < LENGTH(names); i++) {
        size_t length = strlen(names[i]);
        if (strncasecmp(text, names[i], length) == 0) {
            const char *end = text + length + strspn(text + length, ". ");
            return *end == '\0' || strchr("/\\:", *end);
        }
    }
    return false;
}

bool git_is_internal_path(const char *path)
{
    while (!starts_with_git_name(path)) {
        path = strpbrk(path, "/\\");
        if (!path) {
            return false;
        }
        path++;
    }
    return true;
}
