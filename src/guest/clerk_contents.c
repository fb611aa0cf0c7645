/* The clerk's reading and writing of files. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "guest/clerk_job.h"

/* Files under /proc and /sys misstate their sizes as small ones, so those are read whole first. */
enum { LARGEST_SMALL_FILE = 64 * 1024, LARGEST_MISSTATED = 16 * 1024 * 1024 };
enum { USUAL_FILE_MODE = 0644, MOST_LINKS = 40 };

static int require_regular(const struct stat *status, const char *path, Error *error)
{
    if (S_ISREG(status->st_mode)) {
        return 0;
    }
    return job_refuse(error, EINVAL,
                      S_ISDIR(status->st_mode) ? "is a directory" : "is not a regular file", path);
}

/* One of the two is a pipe. Not every file system can splice, and gVisor may not wait. */
static int pass_bytes(int source, int target, uint64_t size)
{
    static char bytes[RECORD_LARGEST];
    while (size > 0) {
        ssize_t moved = splice(source, NULL, target, NULL, MIN(size, INT32_MAX), 0);
        if (moved == 0 || (moved < 0 && (errno == EINVAL || errno == EAGAIN))) {
            moved = read(source, bytes, MIN(size, sizeof bytes));
            moved = moved > 0 && write_all(target, bytes, (size_t)moved) < 0 ? -1 : moved;
        }
        if (moved <= 0) {
            errno = moved == 0 ? ENODATA : errno;
            return -1;
        }
        size -= (uint64_t)moved;
    }
    return 0;
}

/* From here on the output has no records, so a failure can only cut it short. */
static int send_range(int file, const Buffer *whole, uint64_t size, Error *error)
{
    AUTO_BUFFER Buffer request = {0};
    uint32_t request_size = 0;
    if (incoming_read_header(&request_size, error) != RECORD_RANGE ||
        incoming_read(&request, request_size, error) < 0) {
        return 0;
    }
    Reader reader = reader_over(request.data, request.size);
    uint64_t start = reader_u64(&reader);
    uint64_t length = reader_u64(&reader);
    if (start > size || length > size - start) {
        return 0;
    }
    if (whole) {
        write_all(STDOUT_FILENO, buffer_text(whole) + start, length);
    } else if (lseek(file, (off_t)start, SEEK_SET) >= 0) {
        pass_bytes(file, STDOUT_FILENO, length);
    }
    return 0;
}

int verb_read(const Job *job, Error *error)
{
    struct stat status;
    if (stat(job->path, &status) < 0) {
        return job_refuse_lookup(error, job->path);
    }
    if (require_regular(&status, job->path, error) < 0) {
        return -1;
    }
    AUTO_CLOSE int file = open(job->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) < 0) {
        return job_refuse_lookup(error, job->path);
    }
    if (require_regular(&status, job->path, error) < 0) {
        return -1;
    }

    AUTO_BUFFER Buffer whole = {0};
    bool is_small = status.st_size <= LARGEST_SMALL_FILE;
    if (is_small && read_all(file, LARGEST_MISSTATED, &whole) < 0) {
        return fail_errno(error, "cannot read '%.800s'", job->path);
    }
    status.st_size = is_small ? (off_t)whole.size : status.st_size;

    AUTO_FREE char *real = realpath(job->path, NULL);
    AUTO_BUFFER Buffer entry = {0};
    description_add(job, real ? real : job->path, &status, &entry);
    outgoing_add(RECORD_ENTRY, &entry);
    return outgoing_flush(error) < 0
               ? -1
               : send_range(file, is_small ? &whole : NULL, (uint64_t)status.st_size, error);
}

/* A file that is being written beside its place, which it takes only when it is whole. */
typedef struct {
    char *place;
    char *name; /* in `directory` */
    int directory;
    int file;
    bool is_named;
    FileDemands demands;
} Draft;

static void draft_done(Draft *draft)
{
    if (draft->is_named) {
        unlinkat(draft->directory, draft->name, 0);
    }
    free(draft->place);
    free(draft->name);
    close_fd(&draft->directory);
    close_fd(&draft->file);
}

/* A link stays, and what it leads to is written, even if that does not exist yet. */
static char *follow_last_links(const char *path)
{
    char *place = text_copy(path);
    for (int i = 0; i < MOST_LINKS; i++) {
        AUTO_FREE char *target = read_last_link(AT_FDCWD, place);
        if (!target) {
            break;
        }
        AUTO_FREE char *parent = path_parent(place);
        free(place);
        place = *target == '/' ? take_text(&target) : path_join(parent, target);
    }
    return place;
}

/* Without a name, nothing is left if the clerk is killed; but giving it one takes /proc. */
static int create_draft(const Job *job, Draft *draft, bool is_new, Error *error)
{
    AUTO_FREE char *parent = path_parent(draft->place);
    if (job_make_directories(job, parent, error) < 0) {
        return -1;
    }
    unsigned long long number = 0;
    TEMP_FAILURE_RETRY(getrandom(&number, sizeof number, 0));
    draft->name = text_format("%s%016llx", is_new ? DRAFT_OF_NEW : DRAFT_PREFIX, number);
    draft->directory = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (draft->directory >= 0 && !job->is_in_volume) {
        draft->file = openat(draft->directory, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    }
    if (draft->directory >= 0 && draft->file < 0) {
        int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
        draft->file = openat(draft->directory, draft->name, flags, 0600);
        draft->is_named = draft->file >= 0;
    }
    return draft->file < 0 ? fail_errno(error, "cannot write '%.800s'", draft->place) : 0;
}

static int write_metadata(int file, const List *pairs, Error *error)
{
    for (size_t i = 0; i + 1 < pairs->count; i += 2) {
        AUTO_FREE char *name = text_format(METADATA_PREFIX "%s", pairs->items[i]);
        const char *value = pairs->items[i + 1];
        if (fsetxattr(file, name, value, strlen(value), 0) < 0) {
            return fail_errno(error, "cannot keep the metadata there");
        }
    }
    return 0;
}

static int check_demands(const Draft *draft, const char *path, Error *error)
{
    if (file_demands_are_none(draft->demands)) {
        return 0;
    }
    struct stat old = {0};
    bool exists = stat(draft->place, &old) == 0;
    return file_demands_hold(draft->demands, exists, old.st_mtime)
               ? 0
               : job_refuse(error, ECANCELED, DEMANDS_UNMET, path);
}

static int open_draft(const Job *job, const char *path, const List *metadata, Draft *draft,
                      Error *error)
{
    struct stat old;
    bool is_new = stat(path, &old) < 0;
    if (is_new && errno != ENOENT) {
        return fail_errno(error, "cannot write '%.800s'", path);
    }
    if (!is_new && require_regular(&old, path, error) < 0) {
        return -1;
    }
    if (!is_new && !job->is_forced) {
        return job_refuse(error, EEXIST, "already exists; set force to replace it", path);
    }

    draft->place = follow_last_links(path);
    if (text_after(path_name(draft->place), DRAFT_PREFIX)) {
        return job_refuse(error, EINVAL, "has a name that is kept for unfinished uploads", path);
    }
    mode_t mode = is_new ? USUAL_FILE_MODE : old.st_mode & PERMISSION_BITS;
    if (check_demands(draft, path, error) < 0 || create_draft(job, draft, is_new, error) < 0 ||
        write_metadata(draft->file, metadata, error) < 0 || job_give(job, draft->file, error) < 0) {
        return -1;
    }
    return fchmod(draft->file, job->given_mode == NOT_GIVEN ? mode : (mode_t)job->given_mode) < 0
               ? fail_errno(error, "cannot set the mode of '%.800s'", path)
               : 0;
}

static int fill_draft(const Draft *draft, Error *error)
{
    for (;;) {
        uint32_t size = 0;
        int type = incoming_read_header(&size, error);
        if (type != RECORD_CONTENTS) {
            return type == RECORD_DONE ? 0 : fail(error, "the upload was cut off");
        }
        if (pass_bytes(STDIN_FILENO, draft->file, size) < 0) {
            return fail_errno(error, "cannot write '%.800s'", draft->place);
        }
    }
}

/* A volume is what outlasts the machine's failures, so its files are on the disk when we answer. */
static int put_in_place(const Job *job, Draft *draft)
{
    if (!draft->is_named && linkat(AT_FDCWD, fd_path(draft->file).text, draft->directory,
                                   draft->name, AT_SYMLINK_FOLLOW) < 0) {
        return -1;
    }
    draft->is_named = true;
    if (job->is_in_volume && fsync(draft->file) < 0) {
        return -1;
    }

    /* A program cannot be started while it is open for writing. */
    close_fd(&draft->file);
    if (renameat2(draft->directory, draft->name, draft->directory, path_name(draft->place),
                  job->is_forced && draft->demands.may_exist ? 0 : RENAME_NOREPLACE) < 0) {
        return -1;
    }
    draft->is_named = false;
    return job->is_in_volume ? fsync(draft->directory) : 0;
}

static FileDemands read_demands(Reader *reader)
{
    FileDemands demands = FILE_DEMANDS_NONE;
    if (reader->left > 0) {
        demands.may_exist = reader_u32(reader) != 0;
        demands.may_be_missing = reader_u32(reader) != 0;
        demands.latest = (int64_t)reader_u64(reader);
    }
    return demands;
}

static int write_one(const Job *job, const Buffer *request, Error *error)
{
    Reader reader = reader_over(request->data, request->size);
    AUTO_FREE char *given = reader_copy_text(&reader);
    AUTO_LIST List metadata = reader_list(&reader);
    AUTO_FREE char *path = job_resolve(job, given);
    CLEANUP(draft_done) Draft draft = {.directory = -1, .file = -1};
    draft.demands = read_demands(&reader);
    if (reader_require_end(&reader, error) < 0 ||
        open_draft(job, path, &metadata, &draft, error) < 0) {
        return -1;
    }

    AUTO_BUFFER Buffer answer = {0};
    buffer_add_text(&answer, path);
    outgoing_add(RECORD_DONE, &answer);
    if (outgoing_flush(error) < 0 || fill_draft(&draft, error) < 0) {
        return -1;
    }

    /* Again, since an upload may take long. */
    if (check_demands(&draft, path, error) < 0) {
        return -1;
    }
    if (put_in_place(job, &draft) < 0) {
        return errno == EEXIST && !draft.demands.may_exist
                   ? job_refuse(error, ECANCELED, DEMANDS_UNMET, path)
                   : fail_errno(error, "cannot write '%.800s'", path);
    }
    return description_send(job, path, error) < 0 ? -1 : outgoing_flush(error);
}

int verb_write(const Job *job, Error *error)
{
    for (uint32_t size = 0; incoming_read_header(&size, error) == RECORD_BEGIN;) {
        AUTO_BUFFER Buffer request = {0};
        if (incoming_read(&request, size, error) < 0 || write_one(job, &request, error) < 0) {
            return -1;
        }
    }
    return 0;
}
