#include "web/rpc.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "http/base64.h"

#define TYPE_STREAM "application/connect+json"

enum { FLAG_PLAIN = 0, FLAG_COMPRESSED = 1, FLAG_LAST = 2 };
enum { USUAL_INTERVAL_SECONDS = 90, MOST_TIMEOUT_DIGITS = 10 };

static int refuse_compression(const Call *call, const char *header, Error *error)
{
    const char *coding = call_header(call, header);
    if (coding && *coding && strcasecmp(coding, "identity") != 0) {
        return reject(error, STATUS_UNSUPPORTED, "the only %s that is supported is identity",
                      header);
    }
    return 0;
}

int rpc_read_request(Call *call, bool is_stream, Error *error)
{
    const char *wanted = is_stream ? TYPE_STREAM : TYPE_JSON;
    if (!head_has_type(&call->request, wanted)) {
        return reject(error, STATUS_WRONG_TYPE, "Content-Type must be %s", wanted);
    }
    if (!is_stream) {
        return refuse_compression(call, "Content-Encoding", error) < 0
                   ? -1
                   : call_read_json(call, error);
    }

    AUTO_QUEUE Queue content = {0};
    if (call_read_all(call, CALL_LARGEST_JSON, &content, error) < 0) {
        return -1;
    }
    Reader reader = reader_over(queue_front(&content), queue_size(&content));
    uint32_t flags = reader_number(&reader, 1);
    uint32_t size = reader_u32(&reader);
    if (flags == FLAG_COMPRESSED &&
        refuse_compression(call, "Connect-Content-Encoding", error) < 0) {
        return -1;
    }
    if (reader.failed || flags != FLAG_PLAIN || size != reader.left) {
        return reject(error, STATUS_BAD_REQUEST,
                      "the body must be one frame that is not compressed");
    }
    return call_take_json(call, (const char *)reader.next, size, error);
}

int rpc_read_timeout(const Call *call, Nanoseconds *timeout, Error *error)
{
    const char *text = call_header(call, "Connect-Timeout-Ms");
    size_t digits = text ? strspn(text, "0123456789") : 0;
    if (text && (digits == 0 || digits > MOST_TIMEOUT_DIGITS || text[digits])) {
        return reject(error, STATUS_BAD_REQUEST,
                      "Connect-Timeout-Ms must be a whole number of at most %d digits",
                      MOST_TIMEOUT_DIGITS);
    }
    *timeout = text ? strtoll(text, NULL, 10) * MILLISECOND : 0;
    return 0;
}

Dialect rpc_recognize(const Call *call)
{
    if (head_has_type(&call->request, TYPE_STREAM)) {
        return DIALECT_RPC_STREAM;
    }
    return call_header(call, "Connect-Protocol-Version") ? DIALECT_RPC : DIALECT_PLAIN;
}

static int send_frame(Call *call, char flags, json_t *message, Error *error)
{
    AUTO_JSON json_t *owned = message;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT);
    if (!text) {
        return fail(error, "a message cannot be written as JSON");
    }
    AUTO_BUFFER Buffer frame = {0};
    buffer_add_char(&frame, flags);
    buffer_add_field(&frame, text, strlen(text));
    if (call->reply.status == 0) {
        call_begin_reply(call, STATUS_OK, TYPE_STREAM, LENGTH_UNKNOWN);
    }
    return call_send(call, frame.data, frame.size, error);
}

int rpc_send(Call *call, json_t *message, Error *error)
{
    return send_frame(call, FLAG_PLAIN, message, error);
}

int rpc_end_stream(Call *call, const Error *failure, Error *error)
{
    json_t *last =
        failure ? json_pack("{so}", "error", rpc_describe_error(failure)) : json_object();
    return send_frame(call, FLAG_LAST, last, error) < 0 ? -1 : call_end_reply(call, error);
}

json_t *rpc_describe_error(const Error *failure)
{
    static const struct {
        int status;
        const char *code;
    } codes[] = {
        {STATUS_BAD_REQUEST, "invalid_argument"}, {STATUS_UNAUTHORIZED, "unauthenticated"},
        {STATUS_FORBIDDEN, "permission_denied"},  {STATUS_NOT_FOUND, "not_found"},
        {STATUS_TOO_SLOW, "deadline_exceeded"},   {STATUS_CONFLICT, "already_exists"},
        {STATUS_TOO_LARGE, "resource_exhausted"}, {STATUS_WRONG_TYPE, "invalid_argument"},
        {STATUS_TOO_MANY, "resource_exhausted"},  {STATUS_UNSUPPORTED, "unimplemented"},
        {STATUS_BAD_GATEWAY, "unavailable"},      {STATUS_UNAVAILABLE, "unavailable"},
        {STATUS_DISK_FULL, "resource_exhausted"},
    };
    const char *code = "internal";
    for (size_t i = 0; i < LENGTH(codes); i++) {
        code = codes[i].status == error_status(failure) ? codes[i].code : code;
    }
    return json_pack("{ssso}", "code", code, "message", json_from_text(failure->message));
}

Nanoseconds rpc_keepalive_interval(const Call *call)
{
    const char *text = call_header(call, "Keepalive-Ping-Interval");
    long seconds = text ? strtol(text, NULL, 10) : 0;
    return (seconds > 0 ? MIN(seconds, USUAL_INTERVAL_SECONDS) : USUAL_INTERVAL_SECONDS) * SECOND;
}

/* Credentials that cannot be read name an account that nobody has, and never the default. */
char *rpc_account(const Call *call)
{
    const char *encoded = value_after_scheme(call_header(call, "Authorization"), "Basic");
    AUTO_BUFFER Buffer decoded = {0};
    if (!encoded) {
        return NULL;
    }
    const char *text = base64_decode(&decoded, encoded) ? buffer_text(&decoded) : "?";
    size_t length = strcspn(text, ":");
    return length > 0 ? text_copy_part(text, length) : NULL;
}
