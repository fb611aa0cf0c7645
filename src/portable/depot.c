#include "portable/depot.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/durability.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "storage/bucket.h"

/* Where a directory's objects are written, before they get their names. */
#define INCOMING "incoming"

/* A lane spends much of its time waiting for the disk or the server. */
enum { LANES_FOR_A_CORE = 2, FEWEST_LANES = 4, MOST_LANES = 64, MOST_CONNECTIONS = 16 };
enum { RANDOM_NAME_SIZE = 16 };

static const char *const SHELVES[SHELF_COUNT] = {"packs", "tables", "snapshots"};

struct Depot {
    char *place;
    size_t lanes;
    bool is_bucket;
    Bucket *buckets[MOST_CONNECTIONS]; /* one for each lane */
    int directory;                     /* -1 while there is none */
};

/* They all start here, since a helper ends with the thread that started it. */
static int open_buckets(Depot *depot, const char *url, Error *error)
{
    depot->is_bucket = true;
    depot->place = text_copy_part(url, strlen(url) - text_ends_with(url, "/"));
    depot->lanes = MIN(depot->lanes, MOST_CONNECTIONS);
    if (bucket_check(url, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < depot->lanes; i++) {
        depot->buckets[i] = bucket_open(0, error);
        if (!depot->buckets[i]) {
            return -1;
        }
    }
    return 0;
}

static int open_directory(Depot *depot, const char *path, Error *error)
{
    AUTO_FREE char *whole = from_current_directory(path);
    depot->place = realpath(whole, NULL);
    depot->place = depot->place ? depot->place : path_absolute("/", whole);
    depot->directory = open(depot->place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (depot->directory < 0 && errno != ENOENT) {
        return fail_errno(error, "cannot use %s", depot->place);
    }
    return 0;
}

Depot *depot_new(const char *place, Error *error)
{
    Depot *depot = allocate(sizeof *depot);
    size_t wanted = LANES_FOR_A_CORE * process_count_cores();
    depot->lanes = MIN(MAX(wanted, FEWEST_LANES), MOST_LANES);
    depot->directory = -1;

    bool is_url = strstr(place, "://") || text_after(place, "s3:");
    if ((is_url ? open_buckets(depot, place, error) : open_directory(depot, place, error)) < 0) {
        depot_free(&depot);
    }
    return depot;
}

void depot_free(Depot **depot)
{
    if (*depot) {
        for (size_t i = 0; i < MOST_CONNECTIONS; i++) {
            bucket_close(&(*depot)->buckets[i]);
        }
        close_fd(&(*depot)->directory);
        free((*depot)->place);
        free(*depot);
        *depot = NULL;
    }
}

const char *depot_place(const Depot *depot)
{
    return depot->place;
}

size_t depot_lanes(const Depot *depot)
{
    return depot->lanes;
}

char *depot_describe(const Depot *depot, DepotKey key)
{
    AUTO_FREE char *shelf = path_join(depot->place, SHELVES[key.shelf]);
    return path_join(shelf, key.name);
}

static int open_folder(const Depot *depot, const char *name)
{
    errno = ENOENT;
    return depot->directory < 0 ? -1 : open_exactly(depot->directory, name, O_RDONLY | O_DIRECTORY);
}

int depot_list(Depot *depot, Shelf shelf, List *names, Error *error)
{
    AUTO_FREE char *place = depot_describe(depot, (DepotKey){shelf, "", 0});
    if (depot->is_bucket) {
        return bucket_list(depot->buckets[0], place, names, error);
    }
    AUTO_CLOSE int folder = open_folder(depot, SHELVES[shelf]);
    if ((folder < 0 || list_directory(folder, "", names) < 0) && errno != ENOENT) {
        return fail_errno(error, "cannot list %s", place);
    }
    return 0;
}

int depot_read(Depot *depot, DepotKey key, size_t limit, Buffer *contents, Error *error)
{
    AUTO_FREE char *place = depot_describe(depot, key);
    buffer_truncate(contents, 0);
    if (depot->is_bucket) {
        return bucket_read(depot->buckets[key.lane], place, limit, contents, error);
    }
    AUTO_CLOSE int folder = open_folder(depot, SHELVES[key.shelf]);
    AUTO_CLOSE int file = folder < 0 ? -1 : open_regular(folder, key.name);
    if (file < 0 || read_all(file, limit, contents) < 0) {
        return fail_errno(error, "cannot read %s", place);
    }
    return 0;
}

/* By age, since a lock may not reach a push on another machine. */
static void clear_incoming(const Depot *depot)
{
    AUTO_CLOSE int folder = open_folder(depot, INCOMING);
    AUTO_LIST List names = {0};
    list_directory(folder, "", &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        struct stat status;
        if (text_after(name, "cordon-") && stat_exactly(folder, name, &status) == 0 &&
            status.st_mtime < (clock_wall() - DAY) / SECOND) {
            unlinkat(folder, name, 0);
        }
    }
}

/* Only the top is private, so that whoever makes it beforehand decides who shares the depot. */
int depot_prepare(Depot *depot, Error *error)
{
    if (depot->is_bucket) {
        return 0;
    }
    if (depot->directory < 0 && make_directories(AT_FDCWD, depot->place, S_IRWXU) == 0) {
        depot->directory = open(depot->place, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }

    int result =
        depot->directory < 0 ? -1 : make_directories(depot->directory, INCOMING, ACCESSPERMS);
    for (Shelf shelf = 0; shelf < SHELF_COUNT && result == 0; shelf++) {
        result = make_directories(depot->directory, SHELVES[shelf], ACCESSPERMS);
    }
    if (result < 0) {
        return fail_errno(error, "cannot write in %s", depot->place);
    }
    clear_incoming(depot);
    return 0;
}

static int write_durably(int folder, const char *name, const Buffer *contents)
{
    AUTO_CLOSE int file =
        openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    return file < 0 || write_all(file, contents->data, contents->size) < 0 ? -1 : fsync(file);
}

/* NFS knows no flags to a rename, and FAT has no links. */
static int give_name(int incoming, const char *draft, int shelf, const char *name, unsigned flags)
{
    if (renameat2(incoming, draft, shelf, name, flags) == 0) {
        return 0;
    }
    return errno == EINVAL ? linkat(incoming, draft, shelf, name, 0) : -1;
}

static int put(Depot *depot, DepotKey key, const Buffer *contents, bool must_be_new, Error *error)
{
    AUTO_FREE char *place = depot_describe(depot, key);
    if (depot->is_bucket) {
        Bucket *bucket = depot->buckets[key.lane];
        return must_be_new ? bucket_create(bucket, place, contents, error)
                           : bucket_write(bucket, place, contents, error);
    }

    AUTO_FREE char *random = random_hex(RANDOM_NAME_SIZE);
    AUTO_FREE char *draft = text_format("cordon-%s", random);
    AUTO_CLOSE int incoming = open_folder(depot, INCOMING);
    AUTO_CLOSE int shelf = incoming < 0 ? -1 : open_folder(depot, SHELVES[key.shelf]);
    int result = 0;
    if (shelf < 0 || write_durably(incoming, draft, contents) < 0 ||
        give_name(incoming, draft, shelf, key.name, must_be_new ? RENAME_NOREPLACE : 0) < 0) {
        result = fail_errno(error, "cannot write %s", place);
    }
    unlinkat(incoming, draft, 0);
    return result;
}

int depot_write(Depot *depot, DepotKey key, const Buffer *contents, Error *error)
{
    return put(depot, key, contents, false, error);
}

int depot_create(Depot *depot, DepotKey key, const Buffer *contents, Error *error)
{
    return put(depot, key, contents, true, error);
}

static int flush_folder(const Depot *depot, const char *name, Error *error)
{
    if (sync_directory(depot->directory, name) < 0) {
        return fail_errno(error, "cannot write %s/%s to the disk", depot->place, name);
    }
    return 0;
}

int depot_flush(Depot *depot, Error *error)
{
    if (depot->is_bucket) {
        return 0;
    }
    for (Shelf shelf = 0; shelf < SHELF_COUNT; shelf++) {
        if (flush_folder(depot, SHELVES[shelf], error) < 0) {
            return -1;
        }
    }

    /* The depot itself may be new. */
    return flush_folder(depot, "", error) < 0 ? -1 : flush_folder(depot, "..", error);
}
