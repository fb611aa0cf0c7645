#include "mcp/outbox.h"

#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

struct Batch {
    json_t *answers;
    size_t holders;
};

void outbox_done(Outbox *outbox)
{
    buffer_done(&outbox->bytes);
    outbox->sent = 0;
}

static void add_line(Outbox *outbox, json_t *message)
{
    AUTO_JSON json_t *owned = message;
    AUTO_FREE char *line = json_to_line(owned);
    buffer_add_text(&outbox->bytes, line);
    buffer_add_char(&outbox->bytes, '\n');
}

Batch *batch_new(void)
{
    Batch *batch = allocate(sizeof *batch);
    *batch = (Batch){.answers = json_array(), .holders = 1};
    return batch;
}

void batch_hold(Batch *batch)
{
    if (batch) {
        batch->holders++;
    }
}

/* Notifications and cancelled calls have no answers, and JSON-RPC forbids an empty array. */
void batch_release(Batch *batch, Outbox *outbox)
{
    if (!batch || --batch->holders > 0) {
        return;
    }
    if (json_array_size(batch->answers) > 0) {
        add_line(outbox, json_incref(batch->answers));
    }
    json_decref(batch->answers);
    free(batch);
}

static void add_answer(Outbox *outbox, Batch *batch, json_t *answer)
{
    if (batch) {
        json_array_append_new(batch->answers, answer);
    } else {
        add_line(outbox, answer);
    }
}

void outbox_answer(Outbox *outbox, Asker asker, json_t *result)
{
    add_answer(outbox, asker.batch,
               json_pack("{sssOso}", "jsonrpc", "2.0", "id", asker.id, "result", result));
}

void outbox_refuse(Outbox *outbox, Asker asker, RpcCode code, const char *reason)
{
    add_answer(outbox, asker.batch,
               json_pack("{sssO*s{siso}}", "jsonrpc", "2.0", "id", asker.id, "error", "code", code,
                         "message", json_from_text(reason)));
}

void outbox_send(Outbox *outbox, json_t *id, const char *method, json_t *parameters)
{
    add_line(outbox, json_pack("{sssO*ssso}", "jsonrpc", "2.0", "id", id, "method", method,
                               "params", parameters));
}

void outbox_answer_text(Outbox *outbox, Asker asker, const char *text, bool is_error)
{
    outbox_answer(outbox, asker,
                  json_pack("{s[{ssso}]sb}", "content", "type", "text", "text",
                            json_from_text(text), "isError", is_error));
}

size_t outbox_backlog(const Outbox *outbox)
{
    return outbox->bytes.size - outbox->sent;
}

static void drop_what_was_sent(Outbox *outbox)
{
    size_t left = outbox_backlog(outbox);
    if (left == 0) {
        outbox_done(outbox);
    } else if (outbox->sent > left) {
        memcpy(outbox->bytes.data, outbox->bytes.data + outbox->sent, left);
        buffer_truncate(&outbox->bytes, left);
        outbox->sent = 0;
    }
}

/* O_NONBLOCK would also affect whoever shares the stream; this much fits once there is room. */
bool outbox_flush(Outbox *outbox)
{
    struct pollfd output = {.fd = STDOUT_FILENO, .events = POLLOUT};
    while (outbox_backlog(outbox) > 0 && poll(&output, 1, 0) > 0) {
        ssize_t size = write(STDOUT_FILENO, outbox->bytes.data + outbox->sent,
                             MIN(outbox_backlog(outbox), PIPE_BUF));
        if (size < 0) {
            return errno == EAGAIN || errno == EINTR;
        }
        outbox->sent += (size_t)size;
    }
    drop_what_was_sent(outbox);
    return true;
}
