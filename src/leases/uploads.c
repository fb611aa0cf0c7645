#include "leases/uploads.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/digest.h"
#include "base/durability.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "leases/builds.h"
#include "leases/status.h"

#define UPLOADS "uploads"
#define TEMPORARY_PREFIX "part-"

enum { LONGEST_HASH = 128, MOST_UPLOADS = 1024, LARGEST_FILES_IN_ALL = 4, TEMPORARY_BYTES = 8 };

int upload_check_hash(const char *hash, Error *error)
{
    size_t length = strlen(hash);
    if (length == 0 || length > LONGEST_HASH || strspn(hash, "0123456789abcdef") != length) {
        return reject(error, STATUS_BAD_REQUEST, "the hash of files must be hexadecimal");
    }
    return 0;
}

/* Whoever counts, looks for or removes uploads holds its lock. */
static int lock_directory(Realm *realm)
{
    AUTO_CLOSE int directory =
        open_exactly(realm->state.directory, UPLOADS, O_RDONLY | O_DIRECTORY);
    return directory < 0 || flock(directory, LOCK_EX) < 0 ? -1 : take_fd(&directory);
}

int upload_open(Realm *realm, const char *id, const char *hash)
{
    AUTO_CLOSE int directory = lock_directory(realm);
    AUTO_FREE char *name = text_format("%s-%s", id, hash);
    return directory < 0 ? -1 : open_regular(directory, name);
}

int upload_require_waiting(Realm *realm, const char *id, Error *error)
{
    AUTO_ENTRIES Entries builds = {0};
    if (builds_list(realm, id, &builds, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < builds.count; i++) {
        if (build_is(&builds.items[i], BUILD_WAITING)) {
            return 0;
        }
    }
    return reject(error, STATUS_CONFLICT, "no build of that template waits for files");
}

void upload_done(Upload *upload)
{
    if (upload->temporary) {
        unlinkat(upload->directory, upload->temporary, 0);
    }
    close_fd(&upload->file);
    close_fd(&upload->directory);
    free(upload->name);
    free(upload->temporary);
}

static int require_room(const Realm *realm, int directory, uint64_t size, Error *error)
{
    uint64_t largest = (uint64_t)tenant_allowance(&realm->tenant, ALLOWANCE_LARGEST_FILE);
    AUTO_FREE char *most = format_size(largest);
    if (size > largest) {
        return reject(error, STATUS_TOO_LARGE,
                      "an upload can have %s; that is raised with: cordon tenant set %s "
                      "--largest-file SIZE",
                      most, realm->tenant.name);
    }
    AUTO_LIST List names = {0};
    if (list_directory(directory, ".", &names) < 0) {
        return fail_errno(error, "cannot list the uploads");
    }
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        size += stat_exactly(directory, names.items[i], &status) < 0 ? 0 : (uint64_t)status.st_size;
    }
    if (names.count >= MOST_UPLOADS || size > LARGEST_FILES_IN_ALL * largest) {
        return reject(error, STATUS_TOO_MANY,
                      "builds that are under way can have %d uploads, with %d times %s in all",
                      MOST_UPLOADS, LARGEST_FILES_IN_ALL, most);
    }
    return 0;
}

/* It has its whole size from the start, so that others count it, and a lock while it is written. */
int upload_begin(Realm *realm, const char *id, const char *hash, uint64_t size, Upload *upload,
                 Error *error)
{
    mkdirat(realm->state.directory, UPLOADS, S_IRWXU);
    upload->directory = lock_directory(realm);
    if (upload->directory < 0) {
        return fail_errno(error, "cannot store uploads");
    }
    if (upload_require_waiting(realm, id, error) < 0 ||
        require_room(realm, upload->directory, size, error) < 0) {
        return -1;
    }
    AUTO_FREE char *digits = random_hex(TEMPORARY_BYTES);
    upload->name = text_format("%s-%s", id, hash);
    upload->temporary = text_format(TEMPORARY_PREFIX "%s", digits);
    upload->file = openat(upload->directory, upload->temporary,
                          O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (upload->file < 0 || flock(upload->file, LOCK_EX) < 0 ||
        ftruncate(upload->file, (off_t)size) < 0 || flock(upload->directory, LOCK_UN) < 0) {
        return fail_errno(error, "cannot store the upload");
    }
    return 0;
}

/* The directory's own name is synced too, since the first upload made it. */
int upload_finish(Upload *upload, Error *error)
{
    if (fsync(upload->file) < 0 ||
        renameat(upload->directory, upload->temporary, upload->directory, upload->name) < 0 ||
        sync_directory(upload->directory, "") < 0 || sync_directory(upload->directory, "..") < 0) {
        return fail_errno(error, "cannot store the upload");
    }
    free(take_text(&upload->temporary));
    return 0;
}

static bool is_needed(int directory, const char *name, const Entries *builds)
{
    if (text_after(name, TEMPORARY_PREFIX)) {
        AUTO_CLOSE int file = open_regular(directory, name);
        return flock(file, LOCK_EX | LOCK_NB) < 0;
    }
    for (size_t i = 0; i < builds->count; i++) {
        if (build_is_open(&builds->items[i]) && text_after(name, builds->items[i].owner)) {
            return true;
        }
    }
    return false;
}

void uploads_sweep(Realm *realm)
{
    AUTO_CLOSE int directory = lock_directory(realm);
    AUTO_LIST List names = {0};
    AUTO_ENTRIES Entries builds = {0};
    Error ignored;
    if (directory < 0 || list_directory(directory, ".", &names) < 0 || names.count == 0 ||
        builds_list(realm, NULL, &builds, &ignored) < 0) {
        return;
    }
    for (size_t i = 0; i < names.count; i++) {
        if (!is_needed(directory, names.items[i], &builds)) {
            unlinkat(directory, names.items[i], 0);
        }
    }
}
