#include "fleet/calls.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "base/escape.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "channel/messages.h"
#include "fleet/presence.h"
#include "fleet/quay.h"
#include "fleet/records.h"
#include "fleet/speech.h"
#include "fleet/workers.h"

#define KNOCK_PAUSE (50 * MILLISECOND)

enum { LARGEST_ERRNO = 200, LONGEST_COMPLAINT = 800 };

json_t *fleet_name_sandbox(const char *tenant, const char *name, const SandboxId *id)
{
    return json_pack("{ssssss}", "tenant", tenant, "sandbox", name, "id", id->text);
}

/* Negative for a deadline of 0, which is never. */
static Nanoseconds time_until(Nanoseconds deadline)
{
    Nanoseconds left = deadline - clock_steady();
    if (deadline == 0) {
        return -1;
    }
    return left > 0 ? left : 0;
}

static int require_not_ended(State *top, const char *id, Error *error)
{
    AUTO_ENTRY Worker worker = {0};
    int found = entry_load(top, KIND_WORKER, id, &worker, error);
    if (found > 0 && !worker_has_ended(&worker)) {
        return 0;
    }
    if (found < 0) {
        error->number = ENOTCONN;
        return -1;
    }
    const char *reason = entry_text(&worker, "reason");
    return fail_as(error, ENOTCONN, "the worker %s is gone%s%s", id, reason ? ": " : "",
                   reason ? reason : "");
}

/* The database is asked only about a worker that is not heard. */
static int await_presence(State *top, const char *worker, Nanoseconds deadline, Error *error)
{
    while (!presence_holds(top, PRESENCE_ACTIVE, worker)) {
        if (require_not_ended(top, worker, error) < 0) {
            return -1;
        }
        if (time_until(deadline) == 0) {
            return fail_as(error, ENOTCONN, "the worker %s is not connected", worker);
        }
        clock_sleep(KNOCK_PAUSE);
    }
    return 0;
}

/* A worker must not be able to say that a call which it got never left. */
static int take_failure(const Frame *frame, Error *error)
{
    AUTO_BUFFER Buffer text = {0};
    for (size_t size = MIN(frame->payload.size, LONGEST_COMPLAINT);; size /= 2) {
        escape_into(&text, buffer_text(&frame->payload), size, "");
        if (text.size <= LONGEST_COMPLAINT) {
            break;
        }
        buffer_truncate(&text, 0);
    }
    bool is_its_own = frame->value <= LARGEST_ERRNO && frame->value != ENOTCONN;
    return fail_as(error, is_its_own ? (int)frame->value : 0, "%s", buffer_text(&text));
}

int fleet_take_answer(const Frame *frame, json_t **answer, Error *error)
{
    if (frame->type == MESSAGE_FAILED) {
        return take_failure(frame, error);
    }
    AUTO_JSON json_t *object = frame->type == VERB_DONE ? speech_read(frame) : NULL;
    if (!object) {
        return fail_as(error, EPROTO, "the worker's answer breaks the rules");
    }
    if (answer) {
        *answer = json_incref(object);
    }
    return 0;
}

static int await_until(Channel *channel, Nanoseconds deadline, json_t **answer, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    ChannelEvent event = CHANNEL_WAITING;
    while ((event = channel_receive(channel, &frame, error)) == CHANNEL_WAITING) {
        if (time_until(deadline) == 0 || !wait_readable(channel->socket, time_until(deadline))) {
            return fail_as(error, ECONNRESET, "the worker did not answer in time");
        }
    }
    if (event != CHANNEL_FRAME) {
        return fail_as(error, ECONNRESET, "the worker went away before it answered");
    }
    return fleet_take_answer(&frame, answer, error);
}

int fleet_await_answer(Channel *channel, Nanoseconds patience, json_t **answer, Error *error)
{
    return await_until(channel, patience ? clock_steady() + patience : 0, answer, error);
}

bool fleet_has_answered(const Channel *channel)
{
    return recv(channel->socket, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

/* These are what a tenant's clients can have any number of. A stop must get through regardless. */
static bool counts_against_share(Verb verb)
{
    return verb == VERB_LAUNCH || verb == VERB_TENDER || verb == VERB_PORT;
}

int fleet_send_call(State *top, const FleetCall *call, Channel *channel, Error *error)
{
    const char *tenant = json_string_value(json_object_get(call->request, "tenant"));
    channel->socket = counts_against_share(call->verb)
                          ? quay_connect_for(top, call->worker, tenant)
                          : quay_connect(top, call->worker, DOOR_CALLS);
    if (channel->socket < 0) {
        return fail_as(error, ENOTCONN, "the worker %s is not connected", call->worker);
    }
    if (speech_send(channel->socket, call->verb, call->request, error) < 0 &&
        !fleet_has_answered(channel)) {
        return fail_as(error, ECONNRESET, "the worker went away before it answered");
    }
    return 0;
}

int fleet_call(State *top, const FleetCall *call, Channel *channel, json_t **answer, Error *error)
{
    Nanoseconds deadline = call->patience ? clock_steady() + call->patience : 0;
    if (await_presence(top, call->worker, deadline, error) < 0 ||
        fleet_send_call(top, call, channel, error) < 0) {
        return -1;
    }
    return await_until(channel, deadline, answer, error);
}

int fleet_open_top(const State *tenant, State *top, Error *error)
{
    AUTO_FREE char *tenants = path_parent(tenant->path);
    if (!text_equals(path_name(tenants), STATE_TENANTS)) {
        return fail(error, "%s is not the state directory of a server's tenant", tenant->path);
    }
    AUTO_FREE char *path = path_parent(tenants);
    AUTO_FREE char *chosen = text_copy_optional(getenv("CORDON_HOME"));
    int result = setenv("CORDON_HOME", path, 1) < 0 ? fail_errno(error, "cannot enter %s", path)
                                                    : state_open(top, error);
    if ((chosen ? setenv("CORDON_HOME", chosen, 1) : unsetenv("CORDON_HOME")) < 0) {
        return fail_errno(error, "cannot leave %s", path);
    }
    return result;
}
