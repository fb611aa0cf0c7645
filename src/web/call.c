#include "web/call.h"

#include <limits.h>
#include <poll.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "http/json_bulk.h"
#include "http/writer.h"
#include "policy/url.h"
#include "web/credentials.h"

/* For a body that is read whole. */
#define BODY_PATIENCE (20 * SECOND)

void call_done(Call *call)
{
    entry_done(&call->lease);
    head_done(&call->request);
    free(call->path);
    json_decref(call->query);
    list_done(&call->parameters);
    json_decref(call->body);
    parser_done(&call->parser);
    head_done(&call->reply);
}

const char *call_query(const Call *call, const char *name)
{
    return json_string_value(json_object_get(call->query, name));
}

const char *call_header(const Call *call, const char *name)
{
    return head_find(&call->request, name);
}

int call_query_number(const Call *call, const char *name, int64_t most, int64_t *number,
                      Error *error)
{
    const char *text = call_query(call, name);
    if (!text) {
        return 0;
    }
    char *end = NULL;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || errno || value < 0 || value > most) {
        return reject(error, STATUS_BAD_REQUEST, "%s must be a whole number from 0 to %lld", name,
                      (long long)most);
    }
    *number = value;
    return 0;
}

int call_parse_body(Call *call, Queue *content, Error *error)
{
    AUTO_HEAD Head trailers = {0};
    ParseResult result =
        parser_read_body(&call->parser, &call->wire->input, content, &trailers, error);
    call->is_read = result == PARSE_DONE;
    if (result == PARSE_FAILED) {
        call->must_close = true;
        error_prefix(error, "the body is malformed");
        return reject_as(error, STATUS_BAD_REQUEST);
    }
    return 0;
}

static int read_some_by(Call *call, Queue *content, Nanoseconds deadline, Error *error)
{
    if (!call->has_continued && !call->is_read && head_expects_continue(&call->request)) {
        queue_add_text(&call->wire->output, "HTTP/1.1 100 Continue\r\n\r\n");
        wire_flush(call->wire, error);
    }
    call->has_continued = true;

    size_t before = queue_size(content);
    while (!call->is_read) {
        if (call_parse_body(call, content, error) < 0) {
            return -1;
        }
        if (call->is_read || queue_size(content) > before) {
            break;
        }
        if (call->wire->at_end) {
            return reject(error, STATUS_BAD_REQUEST, "the body ends early");
        }
        if (clock_steady() > deadline || !wire_receive(call->wire, deadline)) {
            return reject(error, STATUS_TOO_SLOW, "the body came too slowly");
        }
        if (credentials_confirm(call, error) < 0) {
            return -1;
        }
    }
    return queue_size(content) > before;
}

int call_read_some(Call *call, Queue *content, Error *error)
{
    return read_some_by(call, content, clock_steady() + WIRE_PATIENCE, error);
}

int call_read_all(Call *call, size_t largest, Queue *content, Error *error)
{
    Nanoseconds deadline = clock_steady() + BODY_PATIENCE;
    bool fits = call->parser.body != BODY_SIZED || call->parser.left <= largest;
    for (int more = 1; fits && more; fits = queue_size(content) <= largest) {
        more = read_some_by(call, content, deadline, error);
        if (more < 0) {
            return -1;
        }
    }
    AUTO_FREE char *most = format_size(largest);
    return fits ? credentials_confirm_now(call, error)
                : reject(error, STATUS_TOO_LARGE, "the body has more than %s", most);
}

/* Parts of a body are stored in records, which could not be loaded if they were too deep. */
static int check_bulk(const char *bytes, size_t size, Error *error)
{
    JsonBulk bulk = json_bulk_of(bytes, size);
    if (bulk.depth > CALL_DEEPEST) {
        return reject(error, STATUS_BAD_REQUEST, "the body is more than %d levels deep",
                      CALL_DEEPEST);
    }
    return bulk.values > CALL_MOST_VALUES
               ? reject(error, STATUS_TOO_LARGE, "the body has more than %d values",
                        CALL_MOST_VALUES)
               : 0;
}

int call_take_json(Call *call, const char *bytes, size_t size, Error *error)
{
    if (check_bulk(bytes, size, error) < 0) {
        return -1;
    }
    json_error_t problem;
    json_decref(call->body);
    call->body =
        size > 0 ? json_loadb(bytes, size, JSON_REJECT_DUPLICATES, &problem) : json_object();
    if (!call->body) {
        return reject(error, STATUS_BAD_REQUEST,
                      "the body is not JSON that can be used, at byte %d: %s", problem.position,
                      json_error_code(&problem) == json_error_null_character ? "it has a NUL"
                                                                             : problem.text);
    }
    return json_is_object(call->body)
               ? 0
               : reject(error, STATUS_BAD_REQUEST, "the body must be an object");
}

int call_read_json(Call *call, Error *error)
{
    AUTO_QUEUE Queue content = {0};
    if (call_read_all(call, CALL_LARGEST_JSON, &content, error) < 0) {
        return -1;
    }
    return call_take_json(call, queue_front(&content), queue_size(&content), error);
}

static void set_unless_given(Head *head, const char *name, const char *value)
{
    if (value && !head_find(head, name)) {
        head_set(head, name, value);
    }
}

static bool has_no_content(const Call *call)
{
    return call->reply.status == STATUS_NO_CONTENT || call->reply.status == STATUS_NOT_MODIFIED ||
           (call->request.method && text_equals(call->request.method, "HEAD"));
}

/* The rest of a body that nobody read would be taken for the next request. */
static void settle_connection(Call *call)
{
    AUTO_QUEUE Queue dropped = {0};
    Error ignored;
    if (!call->is_read && !call->must_close) {
        call_parse_body(call, &dropped, &ignored);
    }

    /* Only now, or requests that are sent ahead would come in faster than they are served. */
    if (!call->is_read && !call->must_close && wire_try_receive(call->wire)) {
        call_parse_body(call, &dropped, &ignored);
    }
    call->must_close = call->must_close || !call->is_read;
}

void call_write_head(Call *call, int64_t length)
{
    Head *reply = &call->reply;
    call->is_chunked = length == LENGTH_UNKNOWN && !call->request.is_old && !has_no_content(call);
    if (call->is_chunked) {
        head_set(reply, "Transfer-Encoding", "chunked");
    } else if (length != LENGTH_UNKNOWN && reply->status != STATUS_NO_CONTENT) {
        AUTO_FREE char *text = text_format("%lld", (long long)length);
        head_set(reply, "Content-Length", text);
    }
    if (call->must_close) {
        head_set(reply, "Connection", "close");
    }
    write_head(&call->wire->output, reply);
}

void call_begin_reply(Call *call, int status, const char *type, int64_t length)
{
    Head *reply = &call->reply;
    reply->status = status;
    head_set_date(reply);
    set_unless_given(reply, "WWW-Authenticate", status == STATUS_UNAUTHORIZED ? "Bearer" : NULL);
    set_unless_given(reply, "Content-Type", type);
    set_unless_given(reply, "Cache-Control", "no-store");
    set_unless_given(reply, "X-Content-Type-Options", "nosniff");
    set_unless_given(reply, "Content-Security-Policy", "sandbox; default-src 'none'");
    settle_connection(call);
    call_write_head(call, length);
}

void call_begin_attachment(Call *call, int status, const char *path, int64_t length)
{
    AUTO_BUFFER Buffer disposition = {0};
    buffer_add_text(&disposition, "attachment; filename*=UTF-8''");
    url_encode(&disposition, path_name(path), strnlen(path_name(path), NAME_MAX), "");
    head_set(&call->reply, "Content-Disposition", disposition.data);
    call_begin_reply(call, status, "application/octet-stream", length);
}

static void add_content(Call *call, const void *bytes, size_t size)
{
    AUTO_QUEUE Queue content = {0};
    queue_add(&content, bytes, has_no_content(call) ? 0 : size);
    write_content(&call->wire->output, &content, call->is_chunked);
}

int call_send(Call *call, const void *bytes, size_t size, Error *error)
{
    add_content(call, bytes, size);
    return wire_flush(call->wire, error);
}

int call_end_reply(Call *call, Error *error)
{
    if (call->is_chunked && !call->is_answered) {
        write_last_chunk(&call->wire->output, &(Head){0});
    }
    call->is_answered = true;
    return wire_flush(call->wire, error);
}

int call_reply_json(Call *call, int status, json_t *value, Error *error)
{
    AUTO_JSON json_t *owned = value;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT | JSON_ENCODE_ANY);
    if (!text) {
        return fail(error, "the answer cannot be written as JSON");
    }
    call_begin_reply(call, status, TYPE_JSON, (int64_t)strlen(text));
    add_content(call, text, strlen(text));
    return call_end_reply(call, error);
}

int call_reply_empty(Call *call, int status, Error *error)
{
    call_begin_reply(call, status, NULL, 0);
    return call_end_reply(call, error);
}

int call_wait(Call *call, int fd, Nanoseconds patience, Error *error)
{
    struct pollfd watched[] = {{fd, POLLIN, 0}, {call->wire->socket, POLLRDHUP, 0}};
    Nanoseconds deadline = patience < 0 ? 0 : clock_steady() + patience;
    if (TEMP_FAILURE_RETRY(poll(watched, LENGTH(watched), clock_poll_timeout(deadline))) < 0) {
        return fail_errno(error, "cannot wait");
    }
    if (watched[1].revents) {
        call->wire->is_deaf = true;
        return fail(error, "the client has left");
    }
    return watched[0].revents != 0;
}
