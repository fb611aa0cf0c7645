#include "authority/publish.h"

#include <stdio.h>

#include "authority/browser.h"
#include "authority/java.h"
#include "base/durability.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree.h"

/* Where a set lies while it is incomplete, on its way in or out. */
#define PARTIAL STATE_CERTIFICATES "/partial"

/* Projects with different policies take turns, and each has a set of its own. */
enum { SETS_KEPT = 16 };

/* What only Java trusted on the host, only Java trusts inside. */
static int format_bundle(const Anchors *anchors, Buffer *store, Error *error)
{
    (void)error;
    for (size_t i = 0; i < anchors->count; i++) {
        const bool *is_from = anchors->items[i].is_from;
        if (is_from[INPUT_SYSTEM] || is_from[INPUT_OPENSSL] || is_from[INPUT_NODE] ||
            is_from[INPUT_EXTRA]) {
            anchor_format(&anchors->items[i], store);
        }
    }
    return 0;
}

/* Node ignores the system's bundle, so what it was told to trust stays even if that has it too. */
static int format_additions(const Anchors *anchors, Buffer *store, Error *error)
{
    (void)error;
    for (size_t i = 0; i < anchors->count; i++) {
        const bool *is_from = anchors->items[i].is_from;
        if (is_from[INPUT_NODE] || is_from[INPUT_EXTRA] ||
            (is_from[INPUT_OPENSSL] && !is_from[INPUT_SYSTEM])) {
            anchor_format(&anchors->items[i], store);
        }
    }
    return 0;
}

static const struct {
    const char *name;
    int (*format)(const Anchors *anchors, Buffer *store, Error *error);
} STORES[] = {
    {STORE_BUNDLE, format_bundle},
    {STORE_ADDITIONS, format_additions},
    {STORE_JAVA, java_store_format},
    {STORE_BROWSER, browser_store_format},
};

/* Nothing looks at the contents again, so a crash must not leave a named set with empty files. */
static int write_store(const State *state, const char *name, const Buffer *store, Error *error)
{
    AUTO_FREE char *path = path_join(PARTIAL, name);
    AUTO_CLOSE int fd =
        openat(state->directory, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 || write_all(fd, store->data, store->size) < 0 || fsync(fd) < 0) {
        return fail_errno(error, "cannot write %s/%s", state->path, path);
    }
    return 0;
}

int publish_stores(const State *state, const Stamp *stamp, const Anchors *anchors, Error *error)
{
    if (tree_remove(state->directory, PARTIAL, error) < 0) {
        return -1;
    }
    if (mkdirat(state->directory, PARTIAL, 0755) < 0) {
        return fail_errno(error, "cannot make %s/" PARTIAL, state->path);
    }

    for (size_t i = 0; i < LENGTH(STORES); i++) {
        AUTO_BUFFER Buffer store = {0};
        if (STORES[i].format(anchors, &store, error) < 0 ||
            write_store(state, STORES[i].name, &store, error) < 0) {
            return -1;
        }
    }

    AUTO_FREE char *path = stores_path(state, stamp);
    if (sync_directory(state->directory, PARTIAL) < 0 ||
        renameat(state->directory, PARTIAL, AT_FDCWD, path) < 0) {
        return fail_errno(error, "cannot make %s", path);
    }
    return 0;
}

/* Each entry is a time of fixed width, a slash and a name. */
static List list_oldest_first(const State *state)
{
    AUTO_LIST List names = {0};
    list_directory(state->directory, STATE_CERTIFICATES, &names);

    List entries = {0};
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(STATE_CERTIFICATES, names.items[i]);
        struct stat status;
        if (stat_exactly(state->directory, path, &status) == 0) {
            long long made = nanoseconds_from(status.st_mtim);
            list_adopt(&entries, text_format("%020lld/%s", made, names.items[i]));
        }
    }
    list_sort(&entries);
    return entries;
}

void retire_stores(const State *state)
{
    AUTO_LIST List entries = list_oldest_first(state);
    for (size_t i = 0; i + SETS_KEPT < entries.count; i++) {
        Stamp stamp;
        if (!stamp_parse(path_name(entries.items[i]), &stamp) || !stores_seize(state, &stamp)) {
            continue;
        }

        AUTO_FREE char *path = stores_path(state, &stamp);
        Error ignored;
        if (renameat(AT_FDCWD, path, state->directory, PARTIAL) == 0) {
            tree_remove(state->directory, PARTIAL, &ignored);
        }
    }
}
