#include "web/uptake.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "http/base64.h"
#include "http/writer.h"
#include "link/pump.h"
#include "link/upgrade.h"
#include "link/websocket.h"

void uptake_done(Uptake *uptake)
{
    json_decref(uptake->greeting);
    *uptake = (Uptake){0};
}

static bool has_key(const Head *request)
{
    AUTO_BUFFER Buffer key = {0};
    return head_count(request, "Sec-WebSocket-Key") == 1 &&
           base64_decode(&key, head_find(request, "Sec-WebSocket-Key")) &&
           key.size == WEBSOCKET_KEY_SIZE;
}

static bool is_upgrade(const Call *call)
{
    const Head *request = &call->request;
    return text_equals(request->method, "GET") && call->is_read && !request->is_old &&
           head_has_token(request, "Connection", "upgrade") &&
           head_has_token(request, "Upgrade", "websocket") &&
           head_has_token(request, "Sec-WebSocket-Version", "13") && has_key(request);
}

static int check_version(Call *call, Error *error)
{
    AUTO_FREE char *ours = text_format("%d", UPGRADE_VERSION);
    const char *theirs = call_header(call, UPGRADE_VERSION_FIELD);
    if (!theirs) {
        return reject(error, STATUS_BAD_REQUEST, "this route is for Cordon's own programs");
    }
    if (text_equals(theirs, ours)) {
        return 0;
    }
    head_set(&call->reply, "Upgrade", "websocket");
    head_set(&call->reply, "Connection", "Upgrade");
    return reject(error, STATUS_UPGRADE_REQUIRED,
                  "the versions do not match: Cordon %.32s, with link version %.16s, has dialled "
                  "Cordon " CORDON_VERSION ", with link version %s; install one release on both",
                  call_header(call, UPGRADE_RELEASE_FIELD) ?: "of an unknown release", theirs,
                  ours);
}

static json_t *decode_greeting(const char *text)
{
    AUTO_BUFFER Buffer bytes = {0};
    return base64_decode(&bytes, text) && bytes.size <= UPGRADE_LARGEST_GREETING
               ? json_loadb(bytes.data, bytes.size, JSON_REJECT_DUPLICATES, NULL)
               : NULL;
}

int uptake_read(Call *call, Uptake *uptake, Error *error)
{
    if (!is_upgrade(call)) {
        head_set(&call->reply, "Sec-WebSocket-Version", "13");
        return reject(error, STATUS_BAD_REQUEST,
                      "this route needs an upgrade to a WebSocket; a proxy must pass that on");
    }
    if (check_version(call, error) < 0) {
        return -1;
    }
    uptake->credential = value_after_scheme(call_header(call, "Authorization"), "Bearer");
    if (!uptake->credential) {
        return reject(error, STATUS_UNAUTHORIZED, "there is no key");
    }
    uptake->greeting = decode_greeting(call_header(call, UPGRADE_GREETING_FIELD) ?: "");
    return json_is_object(uptake->greeting) ? 0
                                            : reject(error, STATUS_BAD_REQUEST,
                                                     "the greeting is not a JSON object of at most "
                                                     "%d bytes, in base64",
                                                     UPGRADE_LARGEST_GREETING);
}

static ssize_t receive_some(void *connection, char *bytes, size_t room)
{
    Wire *wire = connection;
    if (queue_size(&wire->input) == 0) {
        wire_try_receive(wire);
    }
    size_t size = MIN(room, queue_size(&wire->input));
    memcpy(bytes, queue_front(&wire->input), size);
    queue_drop(&wire->input, size);
    return size == 0 && wire->at_end ? -1 : (ssize_t)size;
}

static ssize_t send_some(void *connection, const char *bytes, size_t size)
{
    Wire *wire = connection;
    size_t taken = wire->is_deaf ? 0 : wire_send_some(wire, bytes, size);
    return wire->is_deaf ? -1 : (ssize_t)taken;
}

static int switch_protocols(Call *call, Error *error)
{
    AUTO_FREE char *accept = websocket_accept_for(call_header(call, "Sec-WebSocket-Key"));
    call->reply.status = STATUS_SWITCHING;
    head_set(&call->reply, "Connection", "Upgrade");
    head_set(&call->reply, "Upgrade", "websocket");
    head_set(&call->reply, "Sec-WebSocket-Accept", accept);
    write_head(&call->wire->output, &call->reply);
    call->is_answered = true;
    call->must_close = true;
    return wire_flush(call->wire, error);
}

void uptake_pump(Call *call, int socket, const UptakeCheck *check)
{
    AUTO_CLOSE int local = socket;
    Pump pump = {
        .remote = call->wire->socket,
        .receive = receive_some,
        .send = send_some,
        .connection = call->wire,
    };
    if (check) {
        pump.may_go_on = check->may_go_on;
        pump.context = check->context;
        pump.interval = check->interval;
    }

    /* Or the listener would take it for a stranger's, and end it to make room. */
    if (call->wire->is_known) {
        *call->wire->is_known = true;
    }
    Error ignored;
    if (switch_protocols(call, &ignored) == 0) {
        pump_run(&pump, local, &ignored);
    }
}
