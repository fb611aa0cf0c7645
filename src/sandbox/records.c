#include "sandbox/records.h"

#include "approvals/await.h"
#include "base/escape.h"
#include "branch/shift.h"
#include "channel/messages.h"
#include "db/database.h"
#include "export/change.h"
#include "export/review.h"
#include "plan/environment.h"
#include "plan/volumes.h"
#include "policy/headers.h"

static json_t *describe_start(const Task *task, const Plan *plan, const Outcome *outcome)
{
    AUTO_LIST List names = environment_names(&plan->environment);
    const Policy *policy = task->policy;
    json_t *detail = json_object();
    json_object_set_new(detail, "policy_hash", json_string(policy_digest(policy).text));
    json_object_set_new(detail, "policy_file", json_from_text(policy->file));
    json_object_set_new(detail, "isolation", json_string(outcome->isolation));
    json_object_set_new(detail, "workspace", json_string(WORKSPACE_MODE_NAMES[policy->workspace]));
    json_object_set_new(detail, "env", json_from_list(&names));
    json_object_set_new(detail, "network",
                        json_string(NETWORK_MODE_NAMES[network_mode(&policy->network)]));

    AUTO_LIST List secrets = network_list_secrets(&policy->network);
    json_object_set_new(detail, "secrets", json_from_list(&secrets));
    json_object_set_new(detail, "setup",
                        json_from_list(task->skips_setup ? &(List){0} : &policy->setup));

    const char *image = task->branch ? task->branch->image : policy->image;
    AUTO_LIST List volumes = policy_list_volumes(policy);
    json_object_set_new(detail, "name", json_from_text(task->branch ? task->branch->name : NULL));
    json_object_set_new(detail, "image", json_from_text(image));
    json_object_set_new(detail, "volumes", json_from_list(&volumes));
    if (plan->devices.count > 0) {
        json_object_set_new(detail, "devices", json_from_list(&plan->devices));
        json_object_set_new(detail, "gpu", json_boolean(policy->has_gpu));
    }
    json_object_update(detail, (json_t *)task->whereabouts);
    return detail;
}

int record_command(State *state, const Caller *caller, const SandboxId *id, const Policy *policy,
                   const DecidedCommand *command, Error *error)
{
    const char *usual = policy->accounts ? USUAL_NAME : NULL;
    const char *account = command->account ? command->account : usual;
    AUTO_JSON json_t *detail =
        account ? json_pack("{so}", "account", json_from_text(account)) : NULL;
    AuditEvent event = {caller, id, TOOL_EXEC, command->line, command->decision, detail};
    return audit_append(state, &event, error);
}

static int write_start(State *state, const Task *task, const AuditEvent *start, const Stage *stage,
                       Decision decision, Error *error)
{
    DecidedCommand command = {.line = stage->command, .decision = decision};
    if (audit_append(state, start, error) < 0 || volumes_note_use(state, task->policy, error) < 0 ||
        (stage->command &&
         record_command(state, task->caller, &stage->id, task->policy, &command, error) < 0)) {
        return -1;
    }
    return task->branch ? shift_begin(state, task->branch, stage, error)
                        : stage_save(state, stage, error);
}

int record_start(State *state, const Task *task, const Plan *plan, Outcome *outcome, Error *error)
{
    const Stage *stage = &outcome->stage;
    Decision allowed = {.verdict = VERDICT_ALLOW};
    Decision decision = allowed;
    Error reason;
    if (stage->command) {
        Appeal appeal = {state,     task->policy,   &stage->id,     task->caller,
                         TOOL_EXEC, stage->command, "this command", NULL};
        decision = policy_decide_command(task->policy, task->caller, stage->command);
        decision = approval_await(&appeal, decision, &reason);
    }

    AUTO_JSON json_t *detail = describe_start(task, plan, outcome);
    AuditEvent start = {
        .caller = task->caller,
        .sandbox = &stage->id,
        .action = "sandbox.start",
        .target = plan->workspace,
        .decision = allowed,
        .detail = detail,
    };

    /*
     * The wait for the disk costs least here, while the sandbox is being built. A warden, which
     * starts without a command, does it later, when nobody waits.
     */
    if (stage->command) {
        database_tidy(state);
    }
    if (database_begin(state, error) < 0 ||
        database_end(state, write_start(state, task, &start, stage, decision, error), error) < 0) {
        return fail_within(error, "cannot write the audit log, so nothing was run");
    }

    if (decision.verdict != VERDICT_ALLOW) {
        outcome->status = EXIT_NOT_EXECUTABLE;
        outcome->denied = json_pack("[{sssoss?}]", "action", TOOL_EXEC, "target",
                                    json_from_text(stage->command), "rule", decision.rule);
        *error = reason;
        return -1;
    }

    /* After a power cut, what a program synced is only found if the record of its layer is. */
    return task->branch ? database_sync(state, error) : 0;
}

static AuditEvent describe_stop(const Task *task, const Outcome *outcome, const json_t *detail)
{
    return (AuditEvent){
        .caller = task->caller,
        .sandbox = &outcome->stage.id,
        .action = "sandbox.stop",
        .decision = {.verdict = VERDICT_ALLOW},
        .detail = detail,
    };
}

/* If this fails, their retention counts from the start. */
static void note_volumes(State *state, const Policy *policy)
{
    Error ignored;
    if (policy->volume_count > 0 && database_begin(state, &ignored) == 0) {
        database_end(state, volumes_note_use(state, policy, &ignored), &ignored);
    }
}

int record_stop(State *state, const Task *task, const Outcome *outcome, Error *error)
{
    const Stage *stage = &outcome->stage;
    AUTO_JSON json_t *detail =
        json_pack("{siss?sI}", "exit_code", outcome->status, "limit", limit_name(outcome->limit),
                  "changes", (json_int_t)stage_count_changes(stage));
    AuditEvent event = describe_stop(task, outcome, detail);
    note_volumes(state, task->policy);
    if (review_record_end(state, stage, &event, error) < 0) {
        return fail_within(error, "cannot write the audit log");
    }
    return 0;
}

int record_end_of_shift(State *state, const Task *task, const Outcome *outcome, const char *ending,
                        Error *error)
{
    AUTO_JSON json_t *detail =
        json_pack("{ss?so}", "limit", limit_name(outcome->limit), "ending", json_from_text(ending));
    if (outcome->stage.command) {
        json_object_set_new(detail, "exit_code", json_integer(outcome->status));
    }
    AuditEvent event = describe_stop(task, outcome, detail);
    note_volumes(state, task->policy);
    return shift_end(state, &outcome->stage.id, &event, ending, error);
}
