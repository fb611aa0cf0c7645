#include "leases/filing.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "isolation/layout.h"
#include "leases/whereabouts.h"

/* It may be removing a large tree, or be paused. */
#define CLERK_PATIENCE (5 * MINUTE)

/* A sandbox can stop its clerk. But a client that hangs up may have shut only its own direction. */
#define PATIENCE_WITHOUT_CLIENT (3 * SECOND)

/* For a clerk to remove what it has half written, before it is killed. */
#define CLEANING_PATIENCE (2 * SECOND)

enum { WIDE_PIPE = 1024 * 1024, WORTH_WIDENING = 2 * WIDE_PIPE };

int site_audit(const Site *site, const char *action, const char *path, int64_t size, Error *error)
{
    if (strlen(path) >= PATH_MAX) {
        return reject(error, STATUS_BAD_REQUEST, "the file's whole path is too long");
    }
    SandboxId id = site->lease ? lease_branch(site->lease) : (SandboxId){0};
    json_t *detail = json_pack("{sIss*}", "size", (json_int_t)size, "volume",
                               site->volume ? site->volume->name : NULL);
    return realm_audit(site->realm, site->lease ? &id : NULL, action, path, detail, error);
}

int site_check_size(const Site *site, int64_t size, Error *error)
{
    int64_t most = tenant_allowance(&site->realm->tenant, ALLOWANCE_LARGEST_FILE);
    if (size <= most) {
        return 0;
    }
    AUTO_FREE char *text = format_size((uint64_t)most);
    return reject(
        error, STATUS_TOO_LARGE,
        "the API carries %s at most; have that raised with: cordon tenant set %s --%s SIZE", text,
        site->realm->tenant.name, allowance_name(ALLOWANCE_LARGEST_FILE));
}

static int add_words(List *words, const char *verb, const char *path, const char *detail,
                     Error *error)
{
    if (strlen(path) >= PATH_MAX || strlen(detail) >= PATH_MAX) {
        return reject(error, STATUS_BAD_REQUEST, "a path can have %d bytes at most", PATH_MAX - 1);
    }
    list_add(words, verb);
    list_add(words, path);
    list_add(words, detail);
    return 0;
}

int clerk_make_command(const Site *site, const char *verb, const char *path, const char *detail,
                       Command *command, Error *error)
{
    const char *account = site->account ? site->account : entry_text(site->lease, "user");
    const char *workdir = entry_text(site->lease, "workdir");
    *command = (Command){
        .arguments = list_split(GUEST_PATH " " CLERK_IN_SANDBOX, ' '),
        .directory = text_copy("/"),
        .account = text_copy(ACCOUNT_ROOT),
        .wants_pid = true,
    };
    if (add_words(&command->arguments, verb, path, detail, error) < 0) {
        return -1;
    }
    list_add(&command->arguments, account ? account : ACCOUNT_USUAL);
    list_add(&command->arguments, workdir ? workdir : "");
    return 0;
}

static int start_in_volume(const char *verb, const char *path, const char *detail, Clerk *clerk,
                           Error *error)
{
    const Site *site = clerk->site;
    AUTO_LIST List words = {0};
    AUTO_COMMAND_STREAMS CommandStreams streams = COMMAND_STREAMS_NONE;
    char *program = find_own_program("cordon-guest", error);
    if (!program) {
        return -1;
    }
    list_adopt(&words, program);
    list_add(&words, CLERK_IN_VOLUME);
    if (add_words(&words, verb, path, detail, error) < 0 ||
        inside_open_pipes(&clerk->errand, true, &streams, error) < 0) {
        return -1;
    }
    list_adopt(&words, state_sandbox_path(&site->realm->state, STATE_VOLUMES, &site->volume->id));
    list_adopt(&words, text_format("%lld", (long long)site->wishes.user));
    list_adopt(&words, text_format("%lld", (long long)site->wishes.group));
    list_adopt(&words, text_format("%lld", (long long)site->wishes.mode));
    list_add(&words, site->wishes.is_forced ? "1" : "0");

    Helper helper = {
        .arguments = (const char *const *)words.items,
        .environment = (const char *const *)environ,
        .input = streams.input,
        .output = streams.output,
        .errors = streams.errors,
        .is_detached = true,
    };
    clerk->child = helper_start(&helper, error);
    return clerk->child < 0 ? -1 : 0;
}

int clerk_start(const Site *site, const char *verb, const char *path, const char *detail,
                Clerk *clerk, Error *error)
{
    clerk->site = site;
    if (site->volume) {
        return start_in_volume(verb, path, detail, clerk, error);
    }
    CLEANUP(command_done) Command command = {0};
    if (clerk_make_command(site, verb, path, detail, &command, error) < 0) {
        return -1;
    }
    return errand_start(site->realm, site->lease, &command, &clerk->errand, error);
}

/* Its standard error closes when it exits. */
void clerk_done(Clerk *clerk)
{
    Errand *errand = &clerk->errand;
    bool is_started = errand->output >= 0;
    close_fd(&errand->input);
    close_fd(&errand->output);
    if (clerk->child > 0) {
        wait_readable(errand->errors, CLEANING_PATIENCE);
        kill(clerk->child, SIGKILL);
        process_wait(clerk->child);
    } else if (is_started && errand->contact.socket >= 0) {
        wait_readable(errand->errors, CLEANING_PATIENCE);
    }
    errand_done(errand);
    clerk->child = 0;
}

int site_explain_silence(const Site *site, Error *error)
{
    if (site->lease &&
        lease_require_alive(site->realm, site->lease, STATUS_BAD_GATEWAY, error) < 0) {
        return -1;
    }
    return fail(error, "the process that worked on the file was stopped before it was done");
}

int clerk_await(int fd, short events, const int *client)
{
    struct pollfd watched[] = {{fd, events, 0}, {client ? *client : -1, POLLRDHUP, 0}};
    long count = TEMP_FAILURE_RETRY(poll(watched, LENGTH(watched), CLERK_PATIENCE / MILLISECOND));
    if (count > 0 && !watched[0].revents) {
        count = TEMP_FAILURE_RETRY(poll(watched, 1, PATIENCE_WITHOUT_CLIENT / MILLISECOND));
    }
    return count > 0 ? watched[0].revents : 0;
}

static int read_exactly(Clerk *clerk, Buffer *bytes, size_t size, Error *error)
{
    int source = clerk->errand.output;
    while (size > 0) {
        ssize_t got = read(source, buffer_reserve(bytes, size), size);
        if (got > 0) {
            buffer_commit(bytes, (size_t)got);
            size -= (size_t)got;
        } else if (got == 0 || errno != EAGAIN ||
                   !clerk_await(source, POLLIN, clerk->site->client)) {
            return site_explain_silence(clerk->site, error);
        }
    }
    return 0;
}

int clerk_reject(Reader *failure, Error *error)
{
    static const struct {
        uint32_t number;
        int status;
    } statuses[] = {
        {ENOENT, STATUS_NOT_FOUND},         {ESRCH, STATUS_UNAUTHORIZED},
        {EEXIST, STATUS_CONFLICT},          {ENOTEMPTY, STATUS_CONFLICT},
        {EACCES, STATUS_FORBIDDEN},         {EPERM, STATUS_FORBIDDEN},
        {EROFS, STATUS_FORBIDDEN},          {EBUSY, STATUS_FORBIDDEN},
        {ENOSPC, STATUS_DISK_FULL},         {EDQUOT, STATUS_DISK_FULL},
        {EFBIG, STATUS_TOO_LARGE},          {EMFILE, STATUS_TOO_MANY},
        {ENOBUFS, STATUS_TOO_MANY},         {EOPNOTSUPP, STATUS_UNSUPPORTED},
        {EINVAL, STATUS_BAD_REQUEST},       {EISDIR, STATUS_BAD_REQUEST},
        {ENOTDIR, STATUS_BAD_REQUEST},      {ELOOP, STATUS_BAD_REQUEST},
        {ENAMETOOLONG, STATUS_BAD_REQUEST}, {ECANCELED, STATUS_UNMET_CONDITION},
    };
    uint32_t number = reader_u32(failure);
    AUTO_FREE char *text = reader_copy_text(failure);
    AUTO_FREE char *shown = escape_text(text);
    int status = STATUS_INTERNAL;
    for (size_t i = 0; i < LENGTH(statuses); i++) {
        status = statuses[i].number == number ? statuses[i].status : status;
    }
    return reject(error, status, "%s", shown);
}

int clerk_receive(Clerk *clerk, Buffer *payload, Error *error)
{
    AUTO_BUFFER Buffer header = {0};
    if (read_exactly(clerk, &header, RECORD_HEADER_SIZE, error) < 0) {
        return -1;
    }
    Reader reader = reader_over(header.data, header.size);
    uint32_t type = reader_u32(&reader);
    uint32_t size = reader_u32(&reader);
    if (type > RECORD_EVENT || size > RECORD_LARGEST) {
        return fail(error, "the sandbox's answer is malformed");
    }
    if (read_exactly(clerk, payload, size, error) < 0) {
        return -1;
    }
    reader = reader_over(payload->data, payload->size);
    return type == RECORD_FAILED ? clerk_reject(&reader, error) : (int)type;
}

int clerk_expect(Clerk *clerk, RecordType type, Buffer *payload, Error *error)
{
    int got = clerk_receive(clerk, payload, error);
    if (got >= 0 && got != (int)type) {
        return fail(error, "the sandbox's answer is out of turn");
    }
    return got < 0 ? -1 : 0;
}

int clerk_expect_entry(Clerk *clerk, FileFacts *facts, Error *error)
{
    AUTO_BUFFER Buffer payload = {0};
    if (clerk_expect(clerk, RECORD_ENTRY, &payload, error) < 0) {
        return -1;
    }
    Reader reader = reader_over(payload.data, payload.size);
    return file_facts_decode(&reader, facts, error);
}

int clerk_await_room(Clerk *clerk, Error *error)
{
    int events = clerk_await(clerk->errand.input, POLLOUT, clerk->site->client);
    if (events == 0) {
        return site_explain_silence(clerk->site, error);
    }
    AUTO_BUFFER Buffer failure = {0};
    if (events & POLLERR) {
        return clerk_expect(clerk, RECORD_FAILED, &failure, error) < 0
                   ? -1
                   : site_explain_silence(clerk->site, error);
    }
    return 0;
}

static int write_fully(Clerk *clerk, const char *bytes, size_t size, Error *error)
{
    while (size > 0) {
        ssize_t taken = write(clerk->errand.input, bytes, size);
        if (taken > 0) {
            bytes += taken;
            size -= (size_t)taken;
        } else if (clerk_await_room(clerk, error) < 0) {
            return -1;
        }
    }
    return 0;
}

int clerk_send(Clerk *clerk, RecordType type, const void *bytes, size_t size, Error *error)
{
    AUTO_BUFFER Buffer header = {0};
    buffer_add_u32(&header, type);
    buffer_add_u32(&header, (uint32_t)size);
    if (write_fully(clerk, header.data, header.size, error) < 0) {
        return -1;
    }
    return bytes ? write_fully(clerk, bytes, size, error) : 0;
}

int clerk_ask(const Site *site, const char *verb, const char *path, const char *detail,
              FileFacts *facts, Error *error)
{
    AUTO_CLERK Clerk clerk = CLERK_NONE;
    AUTO_BUFFER Buffer payload = {0};
    if (clerk_start(site, verb, path, detail, &clerk, error) < 0) {
        return -1;
    }
    return facts ? clerk_expect_entry(&clerk, facts, error)
                 : clerk_expect(&clerk, RECORD_DONE, &payload, error);
}

void pipe_widen(int pipe, int64_t size)
{
    if (size >= WORTH_WIDENING && fcntl(pipe, F_GETPIPE_SZ) < WIDE_PIPE) {
        fcntl(pipe, F_SETPIPE_SZ, WIDE_PIPE);
    }
}
