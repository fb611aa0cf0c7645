/* Commands and terminals. Each has a tender, so any connection can take it up. */
#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "e2b/operations.h"
#include "http/base64.h"
#include "leases/distance.h"
#include "leases/tender.h"
#include "leases/tenure.h"
#include "plan/environment.h"
#include "web/credentials.h"
#include "web/protojson.h"
#include "web/rpc.h"

enum { USUAL_COLUMNS = 80, USUAL_ROWS = 24, HIGHEST_STATUS = 255 };

static const char *const OUTLET_NAMES[] = {"stdout", "stderr", "pty"};

static int send_event(Call *call, const char *name, json_t *event, Error *error)
{
    return rpc_send(call, json_pack("{s{so}}", "event", name, event), error);
}

static int send_output(Call *call, const Frame *frame, Error *error)
{
    AUTO_BUFFER Buffer encoded = {0};
    base64_encode(&encoded, frame->payload.data, frame->payload.size);
    json_t *data = json_object();
    json_object_set_new(data, OUTLET_NAMES[frame->value % LENGTH(OUTLET_NAMES)],
                        json_stringn_nocheck(buffer_text(&encoded), encoded.size));
    return send_event(call, "data", data, error);
}

static int send_remarks(Call *call, const Frame *end, Error *error)
{
    Outlet outlet = end->stream == OUTLET_TERMINAL ? OUTLET_TERMINAL : OUTLET_STDERR;
    AUTO_FRAME Frame remarks = {.value = outlet};
    distance_add_remarks(call->realm, &call->lease, outlet, &remarks.payload);
    return remarks.payload.size > 0 ? send_output(call, &remarks, error) : 0;
}

/* A client tells that its sandbox was killed only by a stream that breaks off, which a 502 does. */
static int send_end(Call *call, const Frame *frame, Error *error)
{
    int code = (int)MIN(frame->value, HIGHEST_STATUS);
    bool is_killed = code == EXIT_BY_SIGNAL + SIGKILL;
    if (((is_killed || code == EXIT_BY_SIGNAL + SIGTERM) &&
         lease_require_alive(call->realm, &call->lease, STATUS_UNAVAILABLE, error) < 0) ||
        (code != 0 && send_remarks(call, frame, error) < 0)) {
        return -1;
    }
    bool is_signalled = frame->payload.size > 0;
    AUTO_FREE char *status = is_signalled
                                 ? text_format("signal: %s", is_killed ? "killed" : "terminated")
                                 : text_format("exit status %d", code);
    json_t *end = json_pack("{sisbssss*}", "exitCode", is_signalled ? -1 : code, "exited",
                            !is_signalled, "status", status, "error", code ? status : NULL);
    return send_event(call, "end", end, error);
}

static int await_news(Call *call, const Channel *tender, Error *error)
{
    int is_ready = call_wait(call, tender->socket, rpc_keepalive_interval(call), error);
    if (is_ready < 0 || credentials_confirm(call, error) < 0) {
        return -1;
    }
    return is_ready == 0 ? send_event(call, "keepalive", json_object(), error) : is_ready;
}

static int follow(Call *call, Channel *tender, pid_t pid, Error *error)
{
    int result = send_event(call, "start", json_pack("{si}", "pid", pid), error);
    while (result >= 0) {
        AUTO_FRAME Frame frame = {0};
        ChannelEvent event = channel_receive(tender, &frame, error);
        if (event == CHANNEL_WAITING) {
            result = await_news(call, tender, error);
        } else if (frame.type == TENDER_OUTPUT) {
            result = credentials_confirm(call, error) < 0 ? -1 : send_output(call, &frame, error);
        } else if (frame.type == TENDER_ENDED) {
            return send_end(call, &frame, error);
        } else {
            return tender_explain_silence(call->realm, &call->lease, error);
        }
    }
    return -1;
}

static int read_size(const Call *call, Launch *launch, Error *error)
{
    static const FieldRule terminal_fields[] = {{"size", SHAPE_OBJECT, false}, {0}};
    static const FieldRule size_fields[] = {
        {"cols", SHAPE_COUNT, false}, {"rows", SHAPE_COUNT, false}, {0}};
    json_t *terminal = json_object_get(call->body, "pty");
    if (protojson_check(terminal, terminal_fields, error) < 0 ||
        protojson_check(json_object_get(terminal, "size"), size_fields, error) < 0) {
        return -1;
    }
    int64_t columns = field_count(json_object_get(terminal, "size"), "cols", 0);
    int64_t rows = field_count(json_object_get(terminal, "size"), "rows", 0);
    launch->columns = (uint16_t)(columns ? MIN(columns, UINT16_MAX) : USUAL_COLUMNS);
    launch->rows = (uint16_t)(rows ? MIN(rows, UINT16_MAX) : USUAL_ROWS);
    return 0;
}

/* The guest starts a relative directory from the account's home. */
static void fill_command(Command *command, const json_t *process)
{
    const json_t *arguments = json_object_get(process, "args");
    list_add(&command->arguments, field_text(process, "cmd"));
    for (size_t i = 0; i < json_array_size(arguments); i++) {
        list_add(&command->arguments, json_string_value(json_array_get(arguments, i)));
    }

    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(process, "envs"), name, value) {
        environment_set(&command->environment, name, json_string_value(value));
    }

    const char *directory = field_text(process, "cwd");
    if (directory && *directory) {
        const char *below_home = path_below(directory, "~");
        text_replace(&command->directory, below_home ? below_home : directory);
    }
}

static int start(Call *call, Error *error)
{
    static const FieldRule fields[] = {
        {"process", SHAPE_OBJECT, true},
        {"stdin", SHAPE_FLAG, false},
        {"pty", SHAPE_OBJECT, false},
        {"tag", SHAPE_TEXT, false},
        {0},
    };
    static const FieldRule process_fields[] = {
        {"cmd", SHAPE_TEXT, true},
        {"args", SHAPE_TEXTS, false},
        {"envs", SHAPE_VARIABLES, false},
        {"cwd", SHAPE_TEXT, false},
        {0},
    };
    Launch launch = {.watched = call->wire->socket};
    if (rpc_read_timeout(call, &launch.time_limit, error) < 0 ||
        protojson_check(call->body, fields, error) < 0 ||
        protojson_check(json_object_get(call->body, "process"), process_fields, error) < 0 ||
        (json_object_get(call->body, "pty") && read_size(call, &launch, error) < 0)) {
        return -1;
    }

    json_t *process = json_object_get(call->body, "process");
    AUTO_FREE char *account = rpc_account(call);
    CLEANUP(command_done) Command command = lease_command(&call->lease, account);
    fill_command(&command, process);
    AUTO_JSON json_t *notes =
        json_pack("{sOss*}", "config", process, "tag", field_text(call->body, "tag"));
    launch.command = &command;
    launch.notes = notes;
    launch.has_input = field_flag(call->body, "stdin", true);

    AUTO_CONTACT Channel tender = CONTACT_NONE;
    pid_t pid = tender_launch(call->realm, &call->lease, &launch, &tender, error);
    return pid < 0 ? -1 : follow(call, &tender, pid, error);
}

static pid_t find_by_tag(Call *call, const json_t *tag, Error *error)
{
    AUTO_JSON json_t *running = tenders_list(call->realm, &call->lease, error);
    if (!running) {
        return -1;
    }
    for (size_t i = 0; i < json_array_size(running); i++) {
        const json_t *process = json_array_get(running, i);
        if (json_equal(json_object_get(process, "tag"), tag)) {
            return (pid_t)field_count(process, "pid", 0);
        }
    }
    return reject(error, STATUS_NOT_FOUND, "no process has the tag %.100s", json_string_value(tag));
}

/* Returns the process that the request selects. */
static pid_t give_order(Call *call, const Frame *order, Channel *tender, Error *error)
{
    static const FieldRule fields[] = {{"process", SHAPE_OBJECT, true}, {0}};
    static const FieldRule selectors[] = {{"pid", SHAPE_COUNT, false}, {"tag", SHAPE_TEXT, false}};
    if (protojson_check(call->body, fields, error) < 0 ||
        protojson_check_choice(json_object_get(call->body, "process"), selectors, error) < 0 ||
        lease_refuse_quarantined(call->realm, &call->lease, error) < 0) {
        return -1;
    }
    const json_t *selector = json_object_get(call->body, "process");
    const json_t *tag = json_object_get(selector, "tag");
    pid_t pid = tag ? find_by_tag(call, tag, error) : (pid_t)field_count(selector, "pid", 0);
    if (pid < 0 || tender_open(call->realm, &call->lease, pid, tender, error) < 0) {
        return -1;
    }

    /* Input waits for the command to take it, but no longer than its client does. */
    if (channel_send(tender->socket, order, error) == 0 && order->type == TENDER_INPUT &&
        call_wait(call, tender->socket, -1, error) < 0) {
        return -1;
    }
    return tender_await_answer(tender, NULL, error) < 0 ? -1 : pid;
}

static int steer(Call *call, const Frame *order, Error *error)
{
    AUTO_CONTACT Channel tender = CONTACT_NONE;
    return give_order(call, order, &tender, error) < 0
               ? -1
               : call_reply_json(call, STATUS_OK, json_object(), error);
}

static int connect_to(Call *call, Error *error)
{
    AUTO_CONTACT Channel tender = CONTACT_NONE;
    pid_t pid = give_order(call, &(Frame){.type = TENDER_LISTEN}, &tender, error);
    return pid < 0 ? -1 : follow(call, &tender, pid, error);
}

static int list(Call *call, Error *error)
{
    AUTO_JSON json_t *running = tenders_list(call->realm, &call->lease, error);
    if (!running) {
        return -1;
    }
    json_t *processes = json_array();
    for (size_t i = 0; i < json_array_size(running); i++) {
        json_t *process = json_array_get(running, i);
        json_object_del(process, "has_ended");
        if (json_object_get(process, "config")) {
            json_array_append(processes, process);
        }
    }
    return call_reply_json(call, STATUS_OK, json_pack("{so}", "processes", processes), error);
}

static int send_input(Call *call, Error *error)
{
    static const FieldRule inlets[] = {{"stdin", SHAPE_TEXT, false}, {"pty", SHAPE_TEXT, false}};
    json_t *input = json_object_get(call->body, "input");
    if (protojson_check_choice(input, inlets, error) < 0) {
        return -1;
    }
    const char *inlet = json_object_get(input, "pty") ? "pty" : "stdin";
    AUTO_FRAME Frame order = {.type = TENDER_INPUT};
    if (!protojson_read_bytes(input, inlet, &order.payload)) {
        return reject(error, STATUS_BAD_REQUEST, "input must have stdin or pty, in base64");
    }
    if (order.payload.size > TENDER_LARGEST_INPUT) {
        return reject(error, STATUS_TOO_LARGE, "one piece of input can have 4M at most");
    }
    return steer(call, &order, error);
}

static int close_input(Call *call, Error *error)
{
    return steer(call, &(Frame){.type = TENDER_CLOSE_INPUT}, error);
}

static int send_signal(Call *call, Error *error)
{
    const json_t *signal = json_object_get(call->body, "signal");
    bool is_kill = protojson_is_enum(signal, "SIGNAL_SIGKILL", SIGKILL);
    if (!is_kill && !protojson_is_enum(signal, "SIGNAL_SIGTERM", SIGTERM)) {
        return reject(error, STATUS_BAD_REQUEST, "signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    }
    return steer(call, &(Frame){.type = TENDER_SIGNAL, .value = is_kill ? SIGKILL : SIGTERM},
                 error);
}

static int resize(Call *call, Error *error)
{
    static const FieldRule fields[] = {{"pty", SHAPE_OBJECT, true}, {0}};
    Launch size = {0};
    if (protojson_check(call->body, fields, error) < 0 || read_size(call, &size, error) < 0) {
        return -1;
    }
    uint32_t value = (uint32_t)size.columns << TENDER_COLUMNS_SHIFT | size.rows;
    return steer(call, &(Frame){.type = TENDER_RESIZE, .value = value}, error);
}

/* It needs no token, so it must not wake a sandbox. */
static int tell_health(Call *call, Error *error)
{
    Addressee addressee;
    if (credentials_find_addressee(call, &addressee) &&
        (credentials_load_addressee(call, error) < 0 || !lease_is(&call->lease, LEASE_RUNNING) ||
         lease_is_lost(call->realm->top, &call->lease))) {
        return reject(error, STATUS_BAD_GATEWAY, "The sandbox was not found");
    }
    return call_reply_empty(call, STATUS_NO_CONTENT, error);
}

const Operation PROCESS_OPERATIONS[] = {
    {"POST", "/process.Process/Start", start, FOR_RPC_STREAM},
    {"POST", "/process.Process/Connect", connect_to, FOR_RPC_STREAM},
    {"POST", "/process.Process/List", list, FOR_RPC},
    {"POST", "/process.Process/SendInput", send_input, FOR_RPC},
    {"POST", "/process.Process/CloseStdin", close_input, FOR_RPC},
    {"POST", "/process.Process/SendSignal", send_signal, FOR_RPC},
    {"POST", "/process.Process/Update", resize, FOR_RPC},
    {"GET", "/health", tell_health, FOR_ANYONE},
    {0},
};
