#include "fuzz.h"

#include <sys/param.h>

#include "base/escape.h"
#include "mcp/clip.h"
#include "mcp/outbox.h"
#include "mcp/tools.h"

/* Whatever came, what goes back is one line of JSON. */
static void answer(const RpcMessage *message)
{
    Error error = message->fault;
    McpTool tool = MCP_RUN;
    const char *name = rpc_text(json_object_get(message->parameters, "name"));
    if (message->kind == RPC_REQUEST && name && tool_find(name, &tool)) {
        tool_check_arguments(tool, json_object_get(message->parameters, "arguments"), &error);
    }
    require(message->kind != RPC_REQUEST || (message->id && message->method));

    Outbox outbox = {0};
    outbox_refuse(&outbox, (Asker){.id = message->id}, message->code, error.message);
    AUTO_JSON json_t *again = json_loads(outbox.bytes.data, JSON_ALLOW_NUL, NULL);
    require(strchr(outbox.bytes.data, '\n') == outbox.bytes.data + outbox.bytes.size - 1);
    const json_t *id = json_object_get(again, "id");
    require(message->id ? json_equal(id, message->id) : !id);
    outbox_done(&outbox);

    for (size_t i = 0; message->kind == RPC_BATCH && i < json_array_size(message->whole); i++) {
        CLEANUP(rpc_message_done) RpcMessage member = rpc_batch_member(message, i);
        require(member.kind != RPC_BATCH);
        answer(&member);
    }
}

/* Leaves the kind of each message in `kinds`. */
static void read_in_parts(const uint8_t *bytes, size_t size, size_t part, Buffer *kinds)
{
    Inbox inbox = {0};
    for (size_t done = 0; done < size; done += part) {
        Reader reader = reader_over(bytes + done, MIN(part, size - done));
        RpcMessage message;
        while (inbox_take(&inbox, &reader, &message)) {
            buffer_format(kinds, "%d", message.kind);
            answer(&message);
            rpc_message_done(&message);
        }
    }
    inbox_done(&inbox);
}

static void clip_repeats(const uint8_t *bytes, size_t size)
{
    Clip clip = {0};
    AUTO_BUFFER Buffer text = {0};
    for (size_t i = 0; i < bytes[0] % 16U; i++) {
        clip_add(&clip, (const char *)bytes, size);
    }
    clip_take(&clip, false, &text);
    clip_take(&clip, true, &text);
    require(strlen(buffer_text(&text)) == text.size && is_utf8(buffer_text(&text)));
    require(text.size <= strlen("\\xff") * (CLIP_HEAD + CLIP_TAIL) + 100);
    clip_done(&clip);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size == 0) {
        return 0;
    }
    AUTO_BUFFER Buffer whole = {0};
    AUTO_BUFFER Buffer parted = {0};
    read_in_parts(bytes, size, size, &whole);
    read_in_parts(bytes, size, 1 + size % 7, &parted);
    require(text_equals(buffer_text(&whole), buffer_text(&parted)));
    clip_repeats(bytes, size);
    return 0;
}
