#include "plan/patterns.h"

#include <fnmatch.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"

bool pattern_is_anchored(const char *pattern)
{
    const char *slash = strchr(pattern, '/');
    return slash && slash[strspn(slash, "/")] != '\0';
}

/* The pattern for path_matches, and the path in the same terms; NULL if it cannot apply. */
static char *translate(const char *pattern, const Candidate *candidate, const char **subject)
{
    AUTO_FREE char *plain = path_absolute("/", pattern);
    if (pattern[0] == '/') {
        *subject = candidate->path + 1;
        return text_copy(plain + 1);
    }

    *subject = candidate->workspace ? path_below(candidate->path, candidate->workspace) : NULL;
    if (!*subject) {
        return NULL;
    }
    return pattern_is_anchored(pattern) ? text_copy(plain + 1) : text_format("**%s", plain);
}

static bool covers(const char *pattern, const Candidate *candidate)
{
    const char *subject = NULL;
    AUTO_FREE char *translated = translate(pattern, candidate, &subject);
    if (!translated || !*subject) {
        return false;
    }

    for (const char *slash = strchr(subject, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *parent = text_copy_part(subject, (size_t)(slash - subject));
        if (path_matches(translated, parent)) {
            return true;
        }
    }
    bool is_right_type = candidate->is_directory || !text_ends_with(pattern, "/");
    return is_right_type && path_matches(translated, subject);
}

bool patterns_cover(const List *patterns, const Candidate *candidate)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (covers(patterns->items[i], candidate)) {
            return true;
        }
    }
    return false;
}

static bool reaches_into(const char *pattern, const Candidate *directory)
{
    const char *subject = NULL;
    AUTO_FREE char *translated = translate(pattern, directory, &subject);
    if (!translated) {
        return false;
    }

    AUTO_LIST List wanted = list_split(translated, '/');
    AUTO_LIST List names = list_split(subject, '/');
    for (size_t i = 0; i < wanted.count; i++) {
        if (i == names.count || text_equals(wanted.items[i], "**")) {
            return true;
        }
        if (fnmatch(wanted.items[i], names.items[i], 0) != 0) {
            return false;
        }
    }
    return false;
}

bool patterns_reach_into(const List *patterns, const Candidate *directory)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (reaches_into(patterns->items[i], directory)) {
            return true;
        }
    }
    return false;
}

bool is_hidden_by_default(const char *name)
{
    static const char *const examples[] = {".example", ".sample", ".template", ".dist"};
    if (!text_equals(name, ".env") && !text_after(name, ".env.")) {
        return false;
    }
    for (size_t i = 0; i < LENGTH(examples); i++) {
        if (text_ends_with(name, examples[i])) {
            return false;
        }
    }
    return true;
}
