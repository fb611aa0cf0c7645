#include "mcp/inbox.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"

enum { LONGEST_OUTLINE = 4096 };

void rpc_message_done(RpcMessage *message)
{
    json_decref(message->whole);
    message->whole = NULL;
}

bool rpc_is_id(const json_t *value)
{
    return json_is_integer(value) ||
           (json_is_string(value) && json_string_length(value) <= MCP_LONGEST_ID);
}

const char *rpc_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

void inbox_done(Inbox *inbox)
{
    buffer_done(&inbox->line);
    buffer_done(&inbox->outline);
    *inbox = (Inbox){0};
}

static void follow_structure(Inbox *inbox, char byte)
{
    if (inbox->is_in_string) {
        inbox->is_in_string = inbox->is_escaped || byte != '"';
        inbox->is_escaped = !inbox->is_escaped && byte == '\\';
    } else if (byte == '"') {
        inbox->is_in_string = true;
    } else if (byte == '{' || byte == '[') {
        inbox->values++;
        inbox->depth++;
        inbox->deepest = MAX(inbox->deepest, inbox->depth);
    } else if ((byte == '}' || byte == ']') && inbox->depth > 0) {
        inbox->depth--;
    } else if (byte == ',') {
        inbox->values++;
    }
}

static void add_part(Inbox *inbox, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        size_t before = inbox->depth;
        follow_structure(inbox, bytes[i]);
        if (MIN(before, inbox->depth) <= 1 && inbox->outline.size < LONGEST_OUTLINE) {
            buffer_add_char(&inbox->outline, bytes[i]);
        }
    }
    inbox->size += size;
    if (inbox->size <= MCP_LARGEST_MESSAGE) {
        buffer_add(&inbox->line, bytes, size);
    }
}

static int check_limits(const Inbox *inbox, Error *error)
{
    if (inbox->size > MCP_LARGEST_MESSAGE) {
        return fail(error, "the message is larger than %d bytes", MCP_LARGEST_MESSAGE);
    }
    if (inbox->deepest > MCP_DEEPEST_MESSAGE) {
        return fail(error, "the message is nested more than %d deep", MCP_DEEPEST_MESSAGE);
    }
    if (inbox->values > MCP_MOST_VALUES) {
        return fail(error, "the message has more than %d values", MCP_MOST_VALUES);
    }
    return 0;
}

static int parse_line(const Inbox *inbox, RpcMessage *message)
{
    if (check_limits(inbox, &message->fault) < 0) {
        return -1;
    }
    json_error_t problem;
    size_t flags = JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    message->whole = json_loadb(inbox->line.data, inbox->line.size, flags, &problem);
    if (!message->whole) {
        message->code = RPC_PARSE_ERROR;
        return fail(&message->fault, "the message is not JSON: %s", problem.text);
    }
    return 0;
}

static bool is_response(const json_t *whole)
{
    return !json_object_get(whole, "method") &&
           (json_object_get(whole, "result") || json_object_get(whole, "error"));
}

static int classify(RpcMessage *message, Error *error)
{
    json_t *whole = message->whole;
    const char *version = rpc_text(json_object_get(whole, "jsonrpc"));
    if (!version || !text_equals(version, "2.0")) {
        return fail(error, "expected one object, with \"jsonrpc\": \"2.0\"");
    }

    if (is_response(whole)) {
        message->result = json_object_get(whole, "result");
        message->kind = RPC_RESPONSE;
        return 0;
    }
    if (json_object_get(whole, "id") && !message->id) {
        return fail(error, "an ID must be an integer, or a string of at most %d bytes",
                    MCP_LONGEST_ID);
    }
    message->method = rpc_text(json_object_get(whole, "method"));
    if (!message->method) {
        return fail(error, "the method must be a string");
    }

    /* A notification gets no answer, even if its parameters are wrong. */
    json_t *parameters = json_object_get(whole, "params");
    message->parameters = json_is_object(parameters) ? parameters : NULL;
    if (message->id && parameters && !message->parameters && !json_is_null(parameters)) {
        message->code = RPC_INVALID_PARAMETERS;
        return fail(error, "the parameters must be an object");
    }
    message->kind = message->id ? RPC_REQUEST : RPC_NOTIFICATION;
    return 0;
}

static void interpret(RpcMessage *message, bool is_parsed)
{
    json_t *id = json_object_get(message->whole, "id");
    message->id = rpc_is_id(id) ? id : NULL;
    if (is_parsed) {
        classify(message, &message->fault);
    }

    /* The ID of a response is the server's own. To the client it would mean one of its calls. */
    if (message->kind == RPC_FAULTY && is_response(message->whole)) {
        message->id = NULL;
    }
}

RpcMessage rpc_batch_member(const RpcMessage *batch, size_t index)
{
    RpcMessage member = {.kind = RPC_FAULTY, .code = RPC_INVALID_REQUEST};
    member.whole = json_incref(json_array_get(batch->whole, index));
    interpret(&member, true);
    return member;
}

static void read_message(const Inbox *inbox, RpcMessage *message)
{
    *message = (RpcMessage){.kind = RPC_FAULTY, .code = RPC_INVALID_REQUEST};
    if (parse_line(inbox, message) < 0) {
        /* Without its ID in the error, a client would wait for the answer until it gave up. */
        message->whole = json_loadb(inbox->outline.data, inbox->outline.size, 0, NULL);
        interpret(message, false);
    } else if (json_array_size(message->whole) > MCP_LONGEST_BATCH) {
        error_set(&message->fault, "the batch has more than %d messages", MCP_LONGEST_BATCH);
    } else if (json_array_size(message->whole) > 0) {
        message->kind = RPC_BATCH;
    } else {
        interpret(message, true);
    }
}

static bool is_blank(const Inbox *inbox)
{
    return strspn(buffer_text(&inbox->line), " \t\r") == inbox->size;
}

bool inbox_take(Inbox *inbox, Reader *bytes, RpcMessage *message)
{
    while (bytes->left > 0) {
        const unsigned char *end = memchr(bytes->next, '\n', bytes->left);
        size_t size = end ? (size_t)(end - bytes->next) : bytes->left;
        add_part(inbox, (const char *)reader_bytes(bytes, size + (end != NULL)), size);
        if (!end) {
            return false;
        }

        bool is_message = !is_blank(inbox);
        if (is_message) {
            read_message(inbox, message);
        }
        inbox_done(inbox);
        if (is_message) {
            return true;
        }
    }
    return false;
}
