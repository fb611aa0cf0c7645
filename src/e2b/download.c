#include "e2b/download.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "e2b/file_json.h"
#include "leases/screening.h"
#include "web/credentials.h"
#include "web/preconditions.h"
#include "web/range.h"
#include "web/roll.h"

enum { SEALED_PIECE = 256 * 1024, PLAIN_PIECE = 4 * 1024 * 1024, MOST_LISTED = 100000 };

static void begin_answer(Call *call, const FileFacts *facts, const char *path,
                         const ByteRange *span)
{
    head_set(&call->reply, "Accept-Ranges", "bytes");
    if (span->is_partial) {
        AUTO_FREE char *range =
            text_format("bytes %lld-%lld/%lld", (long long)span->start,
                        (long long)(span->start + span->length - 1), (long long)facts->size);
        head_set(&call->reply, "Content-Range", range);
    }
    call_begin_attachment(call, span->is_partial ? STATUS_PARTIAL : STATUS_OK, path, span->length);
}

static int order_span(Clerk *clerk, const ByteRange *span, Error *error)
{
    AUTO_BUFFER Buffer order = {0};
    buffer_add_u64(&order, (uint64_t)span->start);
    buffer_add_u64(&order, (uint64_t)span->length);
    pipe_widen(clerk->errand.output, span->length);
    return clerk_send(clerk, RECORD_RANGE, order.data, order.size, error);
}

/* Without TLS the bytes never enter this process, unless their file system cannot splice. */
static ssize_t move_some(Wire *wire, int source, bool is_pipe, size_t most)
{
    if (!wire->tls) {
        ssize_t moved = is_pipe ? splice(source, NULL, wire->socket, NULL, most, SPLICE_F_NONBLOCK)
                                : sendfile(wire->socket, source, NULL, most);
        if (moved >= 0 || (errno != EINVAL && errno != ENOSYS)) {
            return moved;
        }
    }
    most = MIN(most, SEALED_PIECE);
    ssize_t size = read(source, queue_reserve(&wire->output, most), most);
    int cause = errno;
    queue_commit(&wire->output, (size_t)MAX(size, 0));
    errno = cause;
    return size;
}

static int await_both(Call *call, int source, Error *error)
{
    struct pollfd client = {call->wire->socket, POLLOUT, 0};
    if (TEMP_FAILURE_RETRY(poll(&client, 1, WIRE_PATIENCE / MILLISECOND)) <= 0) {
        call->wire->is_deaf = true;
        return fail(error, "the client has stopped reading");
    }
    return clerk_await(source, POLLIN, &call->wire->socket)
               ? 0
               : fail(error, "the file has stopped coming");
}

static int pour(Call *call, int source, bool is_pipe, int64_t length, Error *error)
{
    while (length > 0) {
        if (wire_flush(call->wire, error) < 0 || credentials_confirm(call, error) < 0) {
            return -1;
        }
        ssize_t size = move_some(call->wire, source, is_pipe, (size_t)MIN(length, PLAIN_PIECE));
        if (size == 0) {
            return reject(error, STATUS_CONFLICT, "the file ended early");
        }
        if (size < 0 && errno != EAGAIN) {
            call->wire->is_deaf = true;
            return fail_errno(error, "cannot send the file");
        }
        if (size < 0 && await_both(call, source, error) < 0) {
            return -1;
        }
        length -= MAX(size, 0);
    }
    return 0;
}

static int copy_whole(Clerk *clerk, int64_t size, int copy, Error *error)
{
    static char bytes[SEALED_PIECE];
    if (order_span(clerk, &(ByteRange){0, size, false}, error) < 0) {
        return -1;
    }
    while (size > 0) {
        ssize_t got = read(clerk->errand.output, bytes, (size_t)MIN(size, SEALED_PIECE));
        if (got > 0 && write_all(copy, bytes, (size_t)got) < 0) {
            return fail_errno(error, "cannot copy the file for the export gate");
        }
        if (got == 0 ||
            (got < 0 && !clerk_await(clerk->errand.output, POLLIN, clerk->site->client))) {
            return site_explain_silence(clerk->site, error);
        }
        size -= MAX(got, 0);
    }
    return 0;
}

/* Returns a copy that has passed. All of the file is judged, whatever part was asked for. */
static int screen(Call *call, Screening *screening, Clerk *clerk, const FileFacts *facts,
                  Error *error)
{
    AUTO_CLOSE int copy = screening_open(screening, clerk->site, facts, error);
    if (copy < 0 || copy_whole(clerk, facts->size, copy, error) < 0) {
        return -1;
    }
    clerk_done(clerk);
    close_fd(&copy);
    return screening_judge(screening, &(Petitioner){credentials_client_stays, call}, error);
}

int download_file(Call *call, const Site *site, const char *path, Error *error)
{
    AUTO_CLERK Clerk clerk = CLERK_NONE;
    AUTO_FILE_FACTS FileFacts facts = {0};
    ByteRange span;
    if (clerk_start(site, VERB_READ, path, "", &clerk, error) < 0 ||
        clerk_expect_entry(&clerk, &facts, error) < 0 ||
        site_check_size(site, facts.size, error) < 0) {
        return -1;
    }
    int is_answered = preconditions_judge(call, facts.modified, error);
    if (is_answered != 0) {
        return MIN(is_answered, 0);
    }
    if (range_choose(call, facts.size, &span, error) < 0) {
        return -1;
    }
    if (text_equals(call->request.method, "HEAD")) {
        begin_answer(call, &facts, path, &span);
        return 0;
    }

    bool is_gated = tenant_gates_reads(&site->realm->tenant);
    AUTO_SCREENING Screening screening = {0};
    AUTO_CLOSE int copy = is_gated ? screen(call, &screening, &clerk, &facts, error) : -1;
    if ((is_gated && (copy < 0 || credentials_confirm(call, error) < 0)) ||
        site_audit(site, "file.read", facts.path, span.length, error) < 0 ||
        (!is_gated && order_span(&clerk, &span, error) < 0)) {
        return -1;
    }
    if (is_gated && lseek(copy, span.start, SEEK_SET) < 0) {
        return fail_errno(error, "cannot read the copy");
    }
    begin_answer(call, &facts, path, &span);
    if (pour(call, is_gated ? copy : clerk.errand.output, !is_gated, span.length, error) < 0) {
        return -1;
    }
    return call_end_reply(call, error);
}

static int gather_entries(Clerk *clerk, FactsPainter *paint, Roll *entries, Error *error)
{
    while (entries->count <= MOST_LISTED) {
        AUTO_BUFFER Buffer payload = {0};
        AUTO_FILE_FACTS FileFacts facts = {0};
        int type = clerk_receive(clerk, &payload, error);
        if (type != RECORD_ENTRY) {
            return MIN(type, 0);
        }
        Reader reader = reader_over(payload.data, payload.size);
        if (file_facts_decode(&reader, &facts, error) < 0 ||
            roll_add(entries, paint(&facts), error) < 0) {
            return -1;
        }
    }
    return reject(error, STATUS_TOO_LARGE, "a listing can have %d entries; ask for less",
                  MOST_LISTED);
}

int download_listing(Call *call, const Site *site, const char *path, int64_t depth, Error *error)
{
    AUTO_CLERK Clerk clerk = CLERK_NONE;
    AUTO_ROLL Roll entries = {0};
    AUTO_FREE char *detail = text_format("%lld", (long long)depth);
    FactsPainter *paint = site->volume ? facts_to_volume_entry : facts_to_entry;
    if (clerk_start(site, VERB_LIST, path, detail, &clerk, error) < 0 ||
        gather_entries(&clerk, paint, &entries, error) < 0) {
        return -1;
    }
    clerk_done(&clerk);
    return roll_reply(call, site->volume ? NULL : "entries", &entries, error);
}
