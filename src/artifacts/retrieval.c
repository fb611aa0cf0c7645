#include "artifacts/retrieval.h"

#include <stdio.h>

#include "artifacts/spool.h"
#include "artifacts/store.h"
#include "base/durability.h"
#include "base/escape.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "storage/bucket.h"

enum { PIECE_SIZE = 64 * 1024 };

static int download(const State *state, const Artifact *artifact, Error *error)
{
    AUTO_SPOOL Spool spool = {0};
    if (bucket_check(artifact->destination, error) < 0 || spool_open(&spool, state, error) < 0) {
        return -1;
    }
    AUTO_CLOSE int file = spool_create(&spool, "download");
    if (file < 0) {
        return fail_errno(error, "cannot write in %s", spool.path);
    }

    BucketObject object = {artifact->destination, file, (uint64_t)artifact->size,
                           .type = artifact->type};
    snprintf(object.digest.text, sizeof object.digest.text, "%s", artifact->sha256);
    AUTO_BUCKET Bucket *bucket = bucket_open(object.size, error);
    return !bucket || bucket_get(bucket, &object, error) < 0 ? -1 : take_fd(&file);
}

bool artifact_is_stowed(const Artifact *artifact)
{
    return artifact->is_stored && artifact->destination &&
           text_after(artifact->destination, BUCKET_SCHEME);
}

int artifact_open(const State *state, const Artifact *artifact, Error *error)
{
    AUTO_CLOSE int file =
        artifact->is_stored ? store_open_contents(state, artifact->sha256, error) : -1;
    bool is_fetched = !artifact->is_stored || (file < 0 && artifact_is_stowed(artifact));
    file = is_fetched ? download(state, artifact, error) : file;
    Digest digest;
    if (file < 0) {
        return -1;
    }
    if (digest_of_file(file, &digest) < 0) {
        return fail_errno(error, "cannot read artifact %s", artifact->id);
    }
    if (!text_equals(digest.text, artifact->sha256)) {
        return fail(error, "artifact %s has been changed in %s, and no longer has its SHA-256",
                    artifact->id, is_fetched ? artifact->destination : "the store");
    }
    return take_fd(&file);
}

static int write_whole(int source, mode_t mode, const char *temporary, const char *path)
{
    unlink(temporary);
    AUTO_CLOSE int target = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (target < 0 || copy_contents(source, target) < 0 || fsync(target) < 0) {
        return -1;
    }
    return rename(temporary, path) < 0 ? -1 : sync_parent(AT_FDCWD, path);
}

int artifact_save_as(const State *state, const Artifact *artifact, const char *path, Error *error)
{
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        return fail(error, "%s is not a regular file; name the file to write", path);
    }
    AUTO_CLOSE int source = artifact_open(state, artifact, error);
    if (source < 0) {
        return -1;
    }

    AUTO_FREE char *whole = from_current_directory(path);
    AUTO_FREE char *parent = path_parent(whole);
    AUTO_FREE char *temporary = text_format("%s/.cordon-%s.tmp", parent, artifact->id);
    mode_t mode = S_ISREG(artifact->mode) ? artifact->mode & PERMISSION_BITS : 0666;
    if (write_whole(source, mode, temporary, path) < 0) {
        error_set_errno(error, "cannot write %s", path);
        unlink(temporary);
        return -1;
    }
    return 0;
}

int artifact_print(const State *state, const Artifact *artifact, Error *error)
{
    AUTO_CLOSE int source = artifact_open(state, artifact, error);
    if (source < 0) {
        return -1;
    }

    bool is_terminal = isatty(STDOUT_FILENO);
    char piece[PIECE_SIZE];
    ssize_t size = 0;
    for (off_t offset = 0; (size = pread(source, piece, sizeof piece, offset)) > 0;
         offset += size) {
        AUTO_BUFFER Buffer shown = {0};
        if (is_terminal) {
            escape_into(&shown, piece, (size_t)size, "\t\n");
        }
        if (write_all(STDOUT_FILENO, is_terminal ? shown.data : piece,
                      is_terminal ? shown.size : (size_t)size) < 0) {
            return errno == EPIPE ? 0 : fail_errno(error, "cannot write the output");
        }
    }
    return size < 0 ? fail_errno(error, "cannot read artifact %s", artifact->id) : 0;
}
