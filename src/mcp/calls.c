#include "mcp/calls.h"

#include <string.h>

#include "mcp/actions.h"

/* A client can let each such notification put off its time limit. */
#define PROGRESS_PAUSE SECOND

static void drop_call(Desk *desk, ToolCall *call)
{
    batch_release(call->asker.batch, &desk->outbox);
    json_decref(call->asker.id);
    json_decref(call->arguments);
    json_decref(call->progress_token);
    job_free(call->job);
    desk->call_count--;
    memmove(call, call + 1, (size_t)(desk->calls + desk->call_count - call) * sizeof *call);
}

static void answer_failure(Desk *desk, Asker asker, const Error *error)
{
    AUTO_BUFFER Buffer text = {0};
    report_add_note(&text, error->message);
    outbox_answer_text(&desk->outbox, asker, buffer_text(&text), true);
}

static ToolCall *find_call(Desk *desk, const json_t *id)
{
    for (size_t i = 0; i < desk->call_count; i++) {
        if (json_equal(desk->calls[i].asker.id, id)) {
            return &desk->calls[i];
        }
    }
    return NULL;
}

static int read_request(const RpcMessage *request, ToolCall *call, Error *error)
{
    const char *name = rpc_text(json_object_get(request->parameters, "name"));
    if (!name || !tool_find(name, &call->tool)) {
        return fail(error, "there is no tool '%.100s'", name ? name : "");
    }
    json_t *arguments = json_object_get(request->parameters, "arguments");
    if (arguments && !json_is_object(arguments) && !json_is_null(arguments)) {
        return fail(error, "the arguments must be an object");
    }
    json_t *token = json_object_get(json_object_get(request->parameters, "_meta"), "progressToken");
    call->arguments = json_is_object(arguments) ? arguments : NULL;
    call->progress_token = rpc_is_id(token) ? token : NULL;
    call->next_progress = call->progress_token ? call->arrived + PROGRESS_PAUSE : 0;
    return 0;
}

static int require_room(const Desk *desk, Error *error)
{
    if (desk->call_count == MCP_MOST_CALLS) {
        return fail(error, "%d calls are under way already", MCP_MOST_CALLS);
    }
    return 0;
}

/* Wrong arguments are a result, and no error of the protocol, so that the model reads why. */
void calls_add(Desk *desk, const RpcMessage *request, Batch *batch)
{
    ToolCall call = {.asker = {request->id, batch}, .arrived = clock_steady()};
    Error error;
    if (find_call(desk, request->id)) {
        outbox_refuse(&desk->outbox, (Asker){NULL, batch}, RPC_INVALID_REQUEST,
                      "a call with that ID is under way");
    } else if (read_request(request, &call, &error) < 0) {
        outbox_refuse(&desk->outbox, call.asker, RPC_INVALID_PARAMETERS, error.message);
    } else if (tool_check_arguments(call.tool, call.arguments, &error) < 0 ||
               require_room(desk, &error) < 0) {
        answer_failure(desk, call.asker, &error);
    } else {
        batch_hold(batch);
        json_incref(request->id);
        json_incref(call.arguments);
        json_incref(call.progress_token);
        desk->calls[desk->call_count++] = call;
    }
}

void calls_cancel(Desk *desk, const json_t *id)
{
    ToolCall *call = find_call(desk, id);
    if (call) {
        drop_call(desk, call);
    }
}

static void report_progress(Desk *desk, ToolCall *call)
{
    Nanoseconds now = clock_steady();
    if (call->next_progress == 0 || now < call->next_progress) {
        return;
    }
    call->next_progress = now + PROGRESS_PAUSE;
    if (outbox_backlog(&desk->outbox) == 0) {
        json_int_t seconds = (now - call->arrived) / SECOND;
        outbox_send(
            &desk->outbox, NULL, "notifications/progress",
            json_pack("{sOsI}", "progressToken", call->progress_token, "progress", seconds));
    }
}

/* Returns whether it was answered. */
static bool advance(Desk *desk, ToolCall *call)
{
    Error error;
    if (call->phase == CALL_WAITING && !desk->steward.is_busy &&
        action_begin(desk, call, &error) < 0) {
        answer_failure(desk, call->asker, &error);
        return true;
    }

    AUTO_BUFFER Buffer text = {0};
    bool is_due = call->phase == CALL_WATCHING && action_is_due(desk, call);
    ActionAnswer answer = is_due ? action_conclude(desk, call, &text) : ANSWER_NOT_YET;
    if (answer == ANSWER_NOT_YET) {
        report_progress(desk, call);
        return false;
    }
    outbox_answer_text(&desk->outbox, call->asker, buffer_text(&text), answer == ANSWER_FAILURE);
    return true;
}

/* After each answer it starts again, since that may have ended a job which an earlier call watches.
 */
void calls_advance(Desk *desk)
{
    for (size_t i = 0; i < desk->call_count;) {
        if (advance(desk, &desk->calls[i])) {
            drop_call(desk, &desk->calls[i]);
            i = 0;
        } else {
            i++;
        }
    }
    if (desk->state.path) {
        elicitor_look(&desk->elicitor, desk->call_count > 0);
    }
}

/* NULL if it was cancelled. */
static ToolCall *find_call_at_steward(Desk *desk)
{
    for (size_t i = 0; i < desk->call_count; i++) {
        if (desk->calls[i].phase == CALL_AT_STEWARD) {
            return &desk->calls[i];
        }
    }
    return NULL;
}

static void take_success(Desk *desk, ToolCall *call, uint32_t value)
{
    if (call->request == STEWARD_START) {
        call->phase = CALL_WAITING;
        return;
    }
    AUTO_BUFFER Buffer text = {0};
    action_describe_done(call, value, &text);
    outbox_answer_text(&desk->outbox, call->asker, buffer_text(&text), false);
    drop_call(desk, call);
}

int calls_hear_steward(Desk *desk, Error *error)
{
    uint32_t value = 0;
    StewardNews news = steward_hear(&desk->steward, &value, error);
    if (news == STEWARD_GONE) {
        const char *name = desk->settings->creation.name;
        return fail(error, "the steward of sandbox %s was killed; see: cordon inspect %s", name,
                    name);
    }
    if (news == STEWARD_DONE && !desk->state.path && state_open(&desk->state, error) < 0) {
        return -1;
    }

    ToolCall *call = find_call_at_steward(desk);
    if (call && news == STEWARD_DONE) {
        take_success(desk, call, value);
    } else if (call && news == STEWARD_FAILED) {
        answer_failure(desk, call->asker, error);
        drop_call(desk, call);
    }
    return 0;
}

static Nanoseconds sooner(Nanoseconds left, Nanoseconds right)
{
    return left == 0 || (right != 0 && right < left) ? right : left;
}

Nanoseconds calls_next_deadline(const Desk *desk)
{
    Nanoseconds due = desk->elicitor.next_look;
    for (size_t i = 0; i < desk->call_count; i++) {
        const ToolCall *call = &desk->calls[i];
        bool awaits_start = call->job && call->job->phase == JOB_UNHEARD;
        due = sooner(due, sooner(awaits_start ? 0 : call->deadline, call->next_progress));
    }
    return due;
}

void calls_done(Desk *desk)
{
    while (desk->call_count > 0) {
        drop_call(desk, &desk->calls[desk->call_count - 1]);
    }
    while (desk->background_count > 0) {
        job_free(desk->background[--desk->background_count].job);
    }
}
