#include "guest/clerk_job.h"

#include "base/durability.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "channel/accounts.h"

enum { USUAL_DIRECTORY_MODE = 0755 };

static Buffer outgoing;

/* The enclosure itself may lie below either of the two. */
static char *enclose(const Job *job, const char *path)
{
    const char *in_home = path_below(path, USUAL_HOME);
    const char *in_temporary = path_below(path, "/tmp");
    if (path_below(path, job->home) || path_below(path, job->temporary)) {
        return text_copy(path);
    }
    if (in_home) {
        return path_join(job->home, in_home);
    }
    return in_temporary ? path_join(job->temporary, in_temporary) : text_copy(path);
}

char *job_resolve(const Job *job, const char *path)
{
    const char *wanted = *path ? path : job->workdir;
    AUTO_FREE char *from_home = path_from_home(job->home, wanted);
    AUTO_FREE char *path_given = path_absolute(job->home, from_home);
    return job->temporary ? enclose(job, path_given) : take_text(&path_given);
}

void job_set_refusal(Error *error, int number, const char *problem, const char *path)
{
    error_set(error, "path '%.800s' %s", path, problem);
    error->number = number;
}

int job_refuse_lookup(Error *error, const char *path)
{
    if (errno == ENOENT || errno == ENOTDIR) {
        return job_refuse(error, ENOENT, "does not exist", path);
    }
    return fail_errno(error, "cannot reach '%.800s'", path);
}

unsigned job_translate(const Job *job, unsigned id)
{
    return job->swaps_owners && (id == 0 || id == USUAL_ID) ? USUAL_ID - id : id;
}

/* EINVAL is for an ID that the host has no user for. Then every account owns every file. */
int job_give(const Job *job, int file, Error *error)
{
    bool is_given = job->given_user != NOT_GIVEN || job->given_group != NOT_GIVEN;
    uid_t user = job_translate(job, job->user);
    if (fchownat(file, "", user, job_translate(job, job->group), AT_EMPTY_PATH) < 0 &&
        (errno != EINVAL || is_given)) {
        return fail_errno(error, "cannot give it to %u:%u", job->user, job->group);
    }
    return 0;
}

int job_make_directories(const Job *job, const char *path, Error *error)
{
    struct stat status;
    if (stat(path, &status) == 0) {
        return S_ISDIR(status.st_mode) ? 0 : job_refuse(error, ENOTDIR, "is not a directory", path);
    }
    AUTO_FREE char *parent = path_parent(path);
    if (errno == ENOENT && job_make_directories(job, parent, error) < 0) {
        return -1;
    }
    if (mkdir(path, USUAL_DIRECTORY_MODE) < 0) {
        return errno == EEXIST ? 0 : fail_errno(error, "cannot make '%.800s'", path);
    }
    if (job->is_in_volume && sync_directory(AT_FDCWD, parent) < 0) {
        return fail_errno(error, "cannot make '%.800s'", path);
    }
    AUTO_CLOSE int made = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return made < 0 ? job_refuse_lookup(error, path) : job_give(job, made, error);
}

void record_append(Buffer *records, RecordType type, const Buffer *payload)
{
    buffer_add_u32(records, type);
    buffer_add_field(records, payload ? buffer_text(payload) : "", payload ? payload->size : 0);
}

void outgoing_add(RecordType type, const Buffer *payload)
{
    record_append(&outgoing, type, payload);
}

int outgoing_flush(Error *error)
{
    int result = write_all(STDOUT_FILENO, buffer_text(&outgoing), outgoing.size);
    buffer_truncate(&outgoing, 0);
    return result < 0 ? fail_errno(error, "cannot answer") : 0;
}

int incoming_read(Buffer *bytes, size_t size, Error *error)
{
    if (size > RECORD_LARGEST) {
        return fail(error, "a record is too large");
    }
    while (size > 0) {
        ssize_t got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, buffer_reserve(bytes, size), size));
        if (got <= 0) {
            return fail(error, "the request was cut off");
        }
        buffer_commit(bytes, (size_t)got);
        size -= (size_t)got;
    }
    return 0;
}

int incoming_read_header(uint32_t *size, Error *error)
{
    AUTO_BUFFER Buffer header = {0};
    if (incoming_read(&header, RECORD_HEADER_SIZE, error) < 0) {
        return header.size == 0 ? 0 : -1;
    }
    Reader reader = reader_over(header.data, header.size);
    uint32_t type = reader_u32(&reader);
    *size = reader_u32(&reader);
    return (int)(type & INT32_MAX);
}
