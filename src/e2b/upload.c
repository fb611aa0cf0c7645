#include "e2b/upload.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/process.h"
#include "base/text.h"
#include "e2b/file_json.h"
#include "leases/served_volumes.h"
#include "web/credentials.h"
#include "web/inflow.h"
#include "web/multipart.h"
#include "web/preconditions.h"

/* What a form's heads, or gzip's framing, may add to the files: this, and a part in so many. */
enum { FRAMING_ALLOWED = 16 * 1024 * 1024, FRAMING_SHARE = 256 };
enum { MOST_FILES = 10000, LARGEST_SPLICE = 1024 * 1024 * 1024 };

/* A volume is charged for each piece before it is written, and that takes a transaction. */
enum { VOLUME_PIECE = 1024 * 1024 };

typedef struct {
    Call *call;
    const UploadOrder *order;
    Clerk clerk;
    Inflow inflow;
    Queue content;
    Roll *written; /* of a form */
    Buffer path;   /* of the file that is being written, as the clerk resolved it */
    int64_t size;  /* of that file so far */
    int64_t total; /* of all */
} Upload;

static void upload_done(Upload *upload)
{
    clerk_done(&upload->clerk);
    inflow_done(&upload->inflow);
    queue_done(&upload->content);
    buffer_done(&upload->path);
}

static int check_body_size(const Upload *upload, int64_t size, Error *error)
{
    return site_check_size(upload->order->site, size - FRAMING_ALLOWED - size / FRAMING_SHARE,
                           error);
}

static int64_t announced_size(const Call *call)
{
    return call->parser.body == BODY_SIZED ? (int64_t)MIN(call->parser.left, INT64_MAX / 2) : 0;
}

static int upload_open(Upload *upload, Error *error)
{
    const UploadOrder *order = upload->order;
    if (inflow_open(&upload->inflow, upload->call, error) < 0 ||
        check_body_size(upload, announced_size(upload->call), error) < 0) {
        return -1;
    }
    return clerk_start(order->site, VERB_WRITE, order->path ? order->path : "", "", &upload->clerk,
                       error);
}

static int read_more(Upload *upload, Error *error)
{
    int more = inflow_read(&upload->inflow, &upload->content, error);
    return more < 0 || check_body_size(upload, upload->inflow.total, error) < 0 ? -1 : more;
}

static void add_demands(Buffer *request, FileDemands demands)
{
    if (!file_demands_are_none(demands)) {
        buffer_add_u32(request, demands.may_exist);
        buffer_add_u32(request, demands.may_be_missing);
        buffer_add_u64(request, (uint64_t)demands.latest);
    }
}

static int begin_file(Upload *upload, const char *path, Error *error)
{
    if (!path || !*path || strlen(path) >= PATH_MAX) {
        return reject(error, STATUS_BAD_REQUEST, "each file needs a path of 1 to %d bytes",
                      PATH_MAX - 1);
    }
    AUTO_BUFFER Buffer request = {0};
    buffer_add_terminated(&request, path);
    buffer_add_list(&request, upload->order->metadata);
    add_demands(&request, preconditions_read(upload->call));
    buffer_truncate(&upload->path, 0);
    upload->size = 0;
    if (clerk_send(&upload->clerk, RECORD_BEGIN, request.data, request.size, error) < 0) {
        return -1;
    }
    return clerk_expect(&upload->clerk, RECORD_DONE, &upload->path, error);
}

/* Without `bytes`, the caller sends them. */
static int add_contents(Upload *upload, const char *bytes, size_t size, Error *error)
{
    const Site *site = upload->order->site;
    upload->size += (int64_t)size;
    upload->total += (int64_t)size;
    if (site_check_size(site, upload->total, error) < 0 ||
        (site->volume && served_volume_charge(site, (int64_t)size, error) < 0)) {
        return -1;
    }
    pipe_widen(upload->clerk.errand.input, upload->total);
    return clerk_send(&upload->clerk, RECORD_CONTENTS, bytes, size, error);
}

static int end_file(Upload *upload, FileFacts *facts, Error *error)
{
    const Site *site = upload->order->site;
    if (site_audit(site, "file.write", buffer_text(&upload->path), upload->size, error) < 0 ||
        clerk_send(&upload->clerk, RECORD_DONE, NULL, 0, error) < 0) {
        return -1;
    }
    return clerk_expect_entry(&upload->clerk, facts, error);
}

static int splice_contents(Upload *upload, size_t size, Error *error)
{
    Call *call = upload->call;
    if (add_contents(upload, NULL, size, error) < 0) {
        return -1;
    }
    while (size > 0) {
        if (!wait_readable(call->wire->socket, WIRE_PATIENCE)) {
            return reject(error, STATUS_TOO_SLOW, "the body came too slowly");
        }
        if (clerk_await_room(&upload->clerk, error) < 0 || credentials_confirm(call, error) < 0) {
            return -1;
        }
        ssize_t moved = splice(call->wire->socket, NULL, upload->clerk.errand.input, NULL, size,
                               SPLICE_F_NONBLOCK);
        if (moved == 0 || (moved < 0 && errno != EAGAIN && errno != EPIPE)) {
            return reject(error, STATUS_BAD_REQUEST, "the body ends early");
        }
        size -= (size_t)MAX(moved, 0);
        call->parser.left -= (uint64_t)MAX(moved, 0);
    }
    call->is_read = call->parser.left == 0;
    return 0;
}

/* Where the rest of the body is just the file, its bytes never enter this process. */
static size_t count_spliceable(const Upload *upload)
{
    const Call *call = upload->call;
    bool is_plain = !call->wire->tls && !upload->inflow.is_packed && call->has_continued &&
                    queue_size(&call->wire->input) == 0;
    int64_t most = upload->order->site->volume ? VOLUME_PIECE : LARGEST_SPLICE;
    return is_plain ? (size_t)MIN(announced_size(call), most) : 0;
}

static int pass_body(Upload *upload, Error *error)
{
    Queue *content = &upload->content;
    size_t least = upload->order->site->volume ? VOLUME_PIECE : 1;
    for (int more = 1; more;) {
        more = read_more(upload, error);
        if (more < 0) {
            return -1;
        }
        bool is_due = !more || queue_size(content) >= least || count_spliceable(upload) > 0;
        if (is_due && queue_size(content) > 0) {
            if (add_contents(upload, queue_front(content), queue_size(content), error) < 0) {
                return -1;
            }
            queue_done(content);
        }
        for (size_t size; (size = count_spliceable(upload)) > 0;) {
            if (splice_contents(upload, size, error) < 0) {
                return -1;
            }
        }
    }
    return 0;
}

int upload_body(Call *call, const UploadOrder *order, FileFacts *facts, Error *error)
{
    CLEANUP(upload_done) Upload upload = {call, order, .clerk = CLERK_NONE};
    int64_t known_size = call_header(call, "Content-Encoding") ? 0 : announced_size(call);
    if (site_check_size(order->site, known_size, error) < 0 || upload_open(&upload, error) < 0 ||
        begin_file(&upload, order->path, error) < 0 || pass_body(&upload, error) < 0) {
        return -1;
    }
    return end_file(&upload, facts, error);
}

static int begin_part(Upload *upload, const Form *form, Error *error)
{
    const char *path = upload->order->path;
    size_t count = upload->written->count;
    if (path && count > 0) {
        return reject(error, STATUS_BAD_REQUEST,
                      "several files cannot go to one path; only the first was written");
    }
    if (count == MOST_FILES) {
        return reject(error, STATUS_TOO_LARGE, "only the first %d files were written", MOST_FILES);
    }
    return begin_file(upload, path ? path : form->filename, error);
}

static int end_part(Upload *upload, Error *error)
{
    AUTO_FILE_FACTS FileFacts facts = {0};
    return end_file(upload, &facts, error) < 0
               ? -1
               : roll_add(upload->written, facts_to_written(&facts), error);
}

/* Parts of other names are passed over. */
static int take_event(Upload *upload, const Form *form, FormEvent event, size_t size, Error *error)
{
    bool is_file = form->name && text_equals(form->name, "file");
    int result = 0;
    switch (event) {
    case FORM_WAITS:
        result = read_more(upload, error);
        return result == 0 ? reject(error, STATUS_BAD_REQUEST, "the form ends early") : result;
    case FORM_PART_BEGINS:
        return is_file ? begin_part(upload, form, error) : 0;
    case FORM_CONTENT:
        result = is_file ? add_contents(upload, queue_front(&upload->content), size, error) : 0;
        queue_drop(&upload->content, size);
        return result;
    case FORM_PART_ENDS:
        return is_file ? end_part(upload, error) : 0;
    default:
        return -1;
    }
}

static int pass_form(Upload *upload, Form *form, Error *error)
{
    size_t size = 0;
    for (FormEvent event; (event = form_next(form, &upload->content, &size, error)) != FORM_ENDS;) {
        if (take_event(upload, form, event, size, error) < 0) {
            return -1;
        }
    }
    int more = 1;
    while (more > 0) {
        queue_done(&upload->content);
        more = read_more(upload, error);
    }
    if (more == 0 && upload->written->count == 0) {
        return reject(error, STATUS_BAD_REQUEST, "the form has no part named file");
    }
    return more;
}

int upload_form(Call *call, const UploadOrder *order, Roll *written, Error *error)
{
    CLEANUP(upload_done) Upload upload = {call, order, .clerk = CLERK_NONE, .written = written};
    AUTO_FORM Form form = {0};
    if (form_open(&form, call_header(call, "Content-Type"), error) < 0 ||
        upload_open(&upload, error) < 0) {
        return -1;
    }
    return pass_form(&upload, &form, error);
}
