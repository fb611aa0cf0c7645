#include "link/dialler/handshake.h"

#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <sys/param.h>

#include "base/json.h"
#include "base/text.h"
#include "http/base64.h"
#include "http/parser.h"
#include "http/writer.h"
#include "link/upgrade.h"
#include "link/websocket.h"

#define ANSWER_PATIENCE (20 * SECOND)

enum {
    READ_SIZE = 16 * 1024,
    LARGEST_REFUSAL = 8192,
    LONGEST_DELAY_SECONDS = 600,
    DECIMAL = 10,
};

typedef struct {
    FarConnection *connection;
    Nanoseconds deadline;
    Queue *input;
    Parser parser;
    Head answer;
} Dialogue;

static void dialogue_done(Dialogue *dialogue)
{
    parser_done(&dialogue->parser);
    head_done(&dialogue->answer);
}

static bool await(const Dialogue *dialogue, short events)
{
    struct pollfd watched = {dialogue->connection->socket, events, 0};
    return clock_steady() < dialogue->deadline &&
           TEMP_FAILURE_RETRY(poll(&watched, 1, clock_poll_timeout(dialogue->deadline))) > 0;
}

static void write_request(const Handshake *handshake, const char *key, Queue *output)
{
    const char *plain = handshake->order->greeting ?: "{}";
    AUTO_BUFFER Buffer greeting = {0};
    base64_encode(&greeting, plain, strlen(plain));
    AUTO_FREE char *bearer = text_format("Bearer %s", handshake->order->credential);
    AUTO_FREE char *version = text_format("%d", UPGRADE_VERSION);
    AUTO_HEAD Head request = {
        .method = text_copy("GET"),
        .target = text_copy(handshake->endpoint->target),
    };
    head_set(&request, "Host", handshake->endpoint->authority);
    head_set(&request, "User-Agent", "cordon/" CORDON_VERSION);
    head_set(&request, "Connection", "Upgrade");
    head_set(&request, "Upgrade", "websocket");
    head_set(&request, "Sec-WebSocket-Version", "13");
    head_set(&request, "Sec-WebSocket-Key", key);
    head_set(&request, "Authorization", bearer);
    head_set(&request, UPGRADE_VERSION_FIELD, version);
    head_set(&request, UPGRADE_RELEASE_FIELD, CORDON_VERSION);
    head_set(&request, UPGRADE_GREETING_FIELD, greeting.data);
    write_head(output, &request);
}

static bool send_all(const Dialogue *dialogue, const Queue *output)
{
    for (size_t sent = 0; sent < queue_size(output);) {
        ssize_t size =
            far_send(dialogue->connection, queue_front(output) + sent, queue_size(output) - sent);
        if (size < 0 || (size == 0 && !await(dialogue, POLLOUT))) {
            return false;
        }
        sent += (size_t)size;
    }
    return true;
}

static bool receive_more(Dialogue *dialogue)
{
    char *room = queue_reserve(dialogue->input, READ_SIZE);
    ssize_t size = 0;
    while ((size = far_receive(dialogue->connection, room, READ_SIZE)) == 0 &&
           await(dialogue, POLLIN)) {
    }
    queue_commit(dialogue->input, size > 0 ? (size_t)size : 0);
    return size > 0 && clock_steady() < dialogue->deadline;
}

static bool read_answer(Dialogue *dialogue)
{
    Error ignored;
    ParseResult result = PARSE_WAITING;
    while (result == PARSE_WAITING && receive_more(dialogue)) {
        result = parser_read_head(&dialogue->parser, dialogue->input, &dialogue->answer, &ignored);
    }
    return result == PARSE_DONE;
}

/* The message of one of Cordon's own errors, or NULL. The caller frees it. */
static char *read_reason(Dialogue *dialogue)
{
    Error ignored;
    AUTO_QUEUE Queue body = {0};
    AUTO_HEAD Head trailers = {0};
    while (dialogue->parser.body != BODY_NONE &&
           parser_read_body(&dialogue->parser, dialogue->input, &body, &trailers, &ignored) ==
               PARSE_WAITING &&
           queue_size(&body) < LARGEST_REFUSAL && receive_more(dialogue)) {
    }
    AUTO_JSON json_t *value = json_loadb(queue_front(&body), queue_size(&body), 0, NULL);
    bool is_ours = json_integer_value(json_object_get(value, "code")) == dialogue->answer.status;
    const char *message = json_string_value(json_object_get(value, "message"));
    return is_ours ? text_copy_optional(message) : NULL;
}

static Nanoseconds read_delay(const Head *answer)
{
    const char *text = head_find(answer, "Retry-After") ?: "0";
    char *end = NULL;
    long long seconds = strtoll(text, &end, DECIMAL);
    if (*end) {
        seconds = curl_getdate(text, NULL) - time(NULL);
    }
    return MAX(MIN(seconds, LONGEST_DELAY_SECONDS), 0) * SECOND;
}

static bool is_passing(int status)
{
    return status == STATUS_TOO_SLOW || status == STATUS_CONFLICT || status == STATUS_TOO_MANY ||
           (status >= STATUS_INTERNAL && status != STATUS_UNSUPPORTED);
}

static Attempt explain_refusal(Handshake *handshake, Dialogue *dialogue, Error *error)
{
    int status = dialogue->answer.status;
    AUTO_FREE char *reason = read_reason(dialogue);
    if (reason) {
        error_set(error, "%s answered %d: %s", handshake->endpoint->authority, status, reason);
    } else {
        error_set(error,
                  "%s answered %d, and not as Cordon does; check the URL, and that any proxy "
                  "passes WebSockets",
                  handshake->endpoint->authority, status);
    }
    handshake->delay = read_delay(&dialogue->answer);

    /* The URL has proved right. A proxy's 403 must not make a worker end its sandboxes. */
    if (!reason && handshake->was_accepted) {
        return ATTEMPT_FAILED;
    }
    bool is_denied = status == STATUS_UNAUTHORIZED || status == STATUS_FORBIDDEN;
    if (is_denied || status == STATUS_UPGRADE_REQUIRED) {
        error->number = is_denied ? EACCES : EPROTO;
        return ATTEMPT_REFUSED;
    }
    return is_passing(status) ? ATTEMPT_FAILED : ATTEMPT_REFUSED;
}

/* No extension and no subprotocol was asked for, so none may be named. */
static bool is_upgraded(const Head *answer, const char *accept)
{
    return answer->status == STATUS_SWITCHING &&
           strcasecmp(head_find(answer, "Upgrade") ?: "", "websocket") == 0 &&
           head_has_token(answer, "Connection", "upgrade") &&
           text_equals(head_find(answer, "Sec-WebSocket-Accept") ?: "", accept) &&
           !*(head_find(answer, "Sec-WebSocket-Extensions") ?: "") &&
           !*(head_find(answer, "Sec-WebSocket-Protocol") ?: "");
}

Attempt handshake_make(Handshake *handshake, FarConnection *connection, Error *error)
{
    unsigned char random[WEBSOCKET_KEY_SIZE];
    randombytes_buf(random, sizeof random);
    AUTO_BUFFER Buffer key = {0};
    base64_encode(&key, random, sizeof random);
    AUTO_FREE char *accept = websocket_accept_for(key.data);
    AUTO_QUEUE Queue request = {0};
    write_request(handshake, key.data, &request);

    CLEANUP(dialogue_done)
    Dialogue dialogue = {
        .connection = connection,
        .deadline = clock_steady() + ANSWER_PATIENCE,
        .input = &handshake->surplus,
        .parser = {.is_for_responses = true},
    };
    if (!send_all(&dialogue, &request) || !read_answer(&dialogue)) {
        error_set(error, "%s gave no answer in HTTP", handshake->endpoint->authority);
        return ATTEMPT_FAILED;
    }
    if (!is_upgraded(&dialogue.answer, accept)) {
        return explain_refusal(handshake, &dialogue, error);
    }
    handshake->was_accepted = true;
    return ATTEMPT_MADE;
}
