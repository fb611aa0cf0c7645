#include "quarantine/quarantine.h"

#include <sys/socket.h>

#include "base/process.h"
#include "db/audit.h"
#include "db/quarantines.h"
#include "db/stages.h"
#include "named/named.h"
#include "named/warden.h"
#include "network/protocol.h"
#include "quarantine/jailer.h"

/* For a broker to obey, and for a sandbox that is starting or stopping to be done with that. */
#define PATIENCE (5 * SECOND)

typedef struct {
    State *state;
    const Caller *caller;
    const SandboxId *id;
    const char *reason;
    Branch branch; /* has a name only if the sandbox does */
    Stage stage;
} Inquest;

static void inquest_done(Inquest *inquest)
{
    branch_done(&inquest->branch);
    stage_done(&inquest->stage);
}

static int write_record(Inquest *inquest, bool imposes, Error *error)
{
    State *state = inquest->state;
    const Branch *branch = &inquest->branch;
    const Stage *stage = &inquest->stage;
    int holds = quarantine_holds(state, inquest->id, error);
    if (holds < 0 || branch_load(state, inquest->id, &inquest->branch, error) < 0 ||
        stage_load(state, inquest->id, &inquest->stage, error) < 0) {
        return -1;
    }
    if (!imposes && !holds) {
        return fail(error, "sandbox %s is not in quarantine", inquest->id->text);
    }

    Caller caller = caller_or(
        inquest->caller, branch->name ? &(Caller){NULL, branch->user, branch->agent, branch->task}
                                      : &(Caller){NULL, stage->user, stage->agent, stage->task});
    AUTO_JSON json_t *detail = json_pack("{so}", "reason", json_from_text(inquest->reason));
    AuditEvent event = {
        .caller = &caller,
        .sandbox = inquest->id,
        .action = imposes ? "quarantine" : "quarantine.lift",
        .target = branch->name,
        .decision = {.verdict = VERDICT_ALLOW},
        .detail = detail,
    };
    int result = imposes ? quarantine_add(state, inquest->id, inquest->reason, error)
                         : quarantine_remove(state, inquest->id, error);
    return result < 0 ? -1 : audit_append(state, &event, error);
}

static int record(Inquest *inquest, bool imposes, Error *error)
{
    if (database_begin(inquest->state, error) < 0) {
        return -1;
    }
    return database_end(inquest->state, write_record(inquest, imposes, error), error);
}

static int await_keeper(int bell, Error *error)
{
    return bell < 0 || wait_readable(bell, PATIENCE) ? 0
                                                     : fail(error, "its broker does not answer");
}

/* Returns 1 if a warden has taken the order, and 0 if there is none. */
static int order_warden(const Inquest *inquest, Order order, Error *error)
{
    AUTO_CONTACT Channel contact = CONTACT_NONE;
    const char *name = inquest->branch.name;
    int is_open = name ? warden_contact(&contact, inquest->state, name, inquest->id, error) : 0;
    if (is_open <= 0) {
        return is_open;
    }
    if (contact_order(&contact, order, NULL, NULL, error) < 0) {
        return error->number == ECONNRESET ? 0 : -1;
    }
    return 1;
}

/* Returns 1 once nothing of it runs, and 0 if it is starting or stopping. */
static int try_to_freeze(const Inquest *inquest, Error *error)
{
    State *state = inquest->state;
    bool is_named = inquest->branch.name != NULL;
    int is_paused = order_warden(inquest, ORDER_PAUSE, error);
    if (is_paused != 0) {
        return is_paused;
    }

    AUTO_CLOSE int directory = state_open_running(state, inquest->id);
    if (directory < 0 || !(is_named ? state_is_occupied : state_is_claimed)(state, inquest->id)) {
        return 1;
    }
    CLEANUP(sighting_done) Instance instance = INSTANCE_NONE;
    if ((is_named && !mark_is_set(state, inquest->id, FOREGROUND_MARK)) ||
        !sighting_take(directory, &instance)) {
        return 0;
    }
    return jailer_start(directory, &instance, error);
}

static int freeze(const Inquest *inquest, Error *error)
{
    for (Nanoseconds deadline = clock_steady() + PATIENCE; clock_steady() < deadline;) {
        int result = try_to_freeze(inquest, error);
        if (result != 0) {
            return result < 0 ? fail_within(error, "not all its processes are frozen") : 0;
        }
        clock_sleep(MILLISECOND);
    }
    return fail(error, "its processes cannot be found; it may still be starting or stopping");
}

int quarantine_impose(State *state, const Caller *caller, const SandboxId *id, const char *reason,
                      Error *error)
{
    CLEANUP(inquest_done) Inquest inquest = {state, caller, id, reason, .branch = {.name = NULL}};
    if (record(&inquest, true, error) < 0) {
        return -1;
    }
    AUTO_CLOSE int directory = state_open_running(state, id);
    AUTO_CLOSE int bell = bell_ring(directory);
    int result = freeze(&inquest, error) < 0 ? -1 : await_keeper(bell, error);
    Error ignored;
    result = database_flush(state, result < 0 ? &ignored : error) < 0 ? -1 : result;
    return result < 0 ? fail_within(error, "sandbox %s is in quarantine, but", id->text) : 0;
}

int quarantine_lift(State *state, const Caller *caller, const SandboxId *id, const char *reason,
                    Error *error)
{
    CLEANUP(inquest_done) Inquest inquest = {state, caller, id, reason, .branch = {.name = NULL}};
    if (record(&inquest, false, error) < 0) {
        return -1;
    }
    state_note_expiry(state, clock_wall() + DAY);

    AUTO_CLOSE int directory = state_open_running(state, id);
    AUTO_CLOSE int bell = bell_ring(directory);
    int result = await_keeper(bell, error);
    jailer_release(directory);
    if (order_warden(&inquest, ORDER_RESUME, error) < 0 || result < 0) {
        return fail_within(error, "the quarantine is lifted, but");
    }
    return 0;
}
