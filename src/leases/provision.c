#include "leases/provision.h"

#include <string.h>

#include "base/digest.h"
#include "base/text.h"
#include "cargo/haul.h"
#include "cargo/stowage.h"
#include "leases/brokering.h"
#include "leases/bulk.h"
#include "leases/ledger.h"
#include "leases/served_volumes.h"
#include "leases/tender.h"
#include "leases/tenure.h"
#include "leases/terms.h"
#include "leases/tokens.h"
#include "leases/whereabouts.h"
#include "named/contact.h"
#include "named/lineage.h"
#include "plan/volumes.h"

#define READY_PATIENCE (50 * SECOND)
#define READY_PAUSE (100 * MILLISECOND)

static void set_holder(const Realm *realm, json_t *body)
{
    tokens_make(body);
    json_object_set_new(body, "key", json_from_text(realm->key.name));
}

/* What makes a sandbox one client's, from now on. */
static void grant(const Realm *realm, Nanoseconds timeout, json_t *body)
{
    set_holder(realm, body);
    json_object_set_new(body, "state", json_string(LEASE_RUNNING));
    json_object_set_new(body, "started", json_integer(clock_wall()));
    json_object_set_new(body, "ends", json_integer(clock_wall() + timeout));
}

static json_t *describe(const Template *template, const json_t *request, const Policy *policy)
{
    const Limits *limits = &policy->limits;
    json_t *kept = json_deep_copy(request);
    json_t *environment = json_object();
    json_object_update(environment, template->environment);
    json_object_update(environment, json_object_get(kept, "envVars"));
    json_object_del(kept, "envVars");
    return json_pack("{ssss*ssss*sososfsIsIss*}", "template", template->id, "alias",
                     template->alias, "user", template->user ? template->user : ACCOUNT_USUAL,
                     "workdir", template->workdir, "environment", environment, "request", kept,
                     "cpus", limits->cpus, "memory", (json_int_t)limits->memory, "disk",
                     (json_int_t)limits->disk, "runs_in", policy->runs_in);
}

/* Two sandboxes with the same digest start alike. */
static Digest digest_terms(const Realm *realm, const Template *template, const Policy *policy)
{
    AUTO_FREE char *text =
        text_format("%lld %s %s", (long long)entry_number(&realm->tenant, "generation"),
                    template->snapshot ? template->snapshot : "", policy->file_digest.text);
    return digest_of(text, strlen(text));
}

/* Before a worker is waited for. Whether a layer is foreign shows only once it is here. */
static int check_snapshot(Realm *realm, const Template *template, const Policy *policy,
                          Error *error)
{
    AUTO_BRANCH Branch snapshot = {0};
    SandboxId id;
    if (branch_resolve(&realm->state, BRANCH_SNAPSHOT, template->snapshot, &id, error) < 0 ||
        branch_require(&realm->state, &id, &snapshot, error) < 0) {
        return -1;
    }
    if (stowage_restore(&realm->state, &snapshot, error) < 0) {
        return reject_as(error, STATUS_UNAVAILABLE);
    }
    if (haul_check(&realm->state, &snapshot, policy, error) < 0) {
        error_prefix(error, "cannot start from %s",
                     template->alias ? template->alias : template->id);
        return reject_as(error, STATUS_BAD_REQUEST);
    }
    return 0;
}

static int start_sandbox(Realm *realm, const Template *template, const Policy *policy, Lease *lease,
                         Error *error)
{
    AUTO_NAMED Named named = {.state = &realm->state, .caller = &realm->caller};
    Creation creation = {lease->name, policy, &(Flags){0}, template->snapshot, .is_served = true};
    if (template->snapshot && check_snapshot(realm, template, policy, error) < 0) {
        return -1;
    }
    if (named_create_started(&named, &creation, error) < 0) {
        return error->number == VOLUME_IS_MISPLACED ? reject_as(error, STATUS_BAD_REQUEST) : -1;
    }
    json_object_set_new(lease->body, "branch", json_string(named.branch.id.text));
    return 0;
}

static Command shell_command(const Lease *lease, const char *line)
{
    Command command = lease_command(lease, NULL);
    const char *const words[] = {"/bin/bash", "-l", "-c", line};
    for (size_t i = 0; i < LENGTH(words); i++) {
        list_add(&command.arguments, words[i]);
    }
    return command;
}

static int await_readiness(Realm *realm, const Lease *lease, const char *line, Error *error)
{
    CLEANUP(command_done) Command command = shell_command(lease, line);
    for (Nanoseconds deadline = clock_steady() + READY_PATIENCE; clock_steady() < deadline;) {
        int status = errand_run(realm, lease, &command, READY_PATIENCE, error);
        if (status <= 0) {
            return status;
        }
        clock_sleep(READY_PAUSE);
    }
    return fail(error, "the template's ready command did not succeed in 50 seconds");
}

/* A snapshot has no processes, so what a template started when it was built is started again. */
static int run_template(Realm *realm, const Template *template, const Lease *lease, Error *error)
{
    if (template->start_command) {
        CLEANUP(command_done) Command command = shell_command(lease, template->start_command);
        if (tender_launch(realm, lease, &(Launch){&command, .watched = -1}, NULL, error) < 0) {
            return fail_within(error, "the template's start command");
        }
    }
    return template->ready_command ? await_readiness(realm, lease, template->ready_command, error)
                                   : 0;
}

static int record_lease(Realm *realm, const Lease *lease, Error *error)
{
    SandboxId id = lease_branch(lease);
    json_t *detail = json_pack("{ss}", "template", entry_text(lease, "template"));
    return realm_audit(realm, &id, "sandbox.lease", lease->name, detail, error);
}

/* The failure that led here is the one to report. */
static int settle(Realm *realm, const char *kind, const Lease *lease, int result)
{
    Error ignored;
    AUTO_CONTACT Channel contact = CONTACT_NONE;

    /* Where its entry went with its tenant, no timekeeper will come for it. */
    if (result < 0 && ledger_write_off(realm, kind, lease, false, &ignored) == 0 &&
        contact_open(&contact, &realm->state, lease->name)) {
        contact_order(&contact, ORDER_SCRAP, NULL, NULL, &ignored);
    }
    SandboxId lock = ledger_lock_of(lease);
    state_release(&realm->state, &lock);
    return result;
}

static int confirm(Realm *realm, Lease *lease, Nanoseconds timeout, Error *error)
{
    grant(realm, timeout, lease->body);
    lease->due = entry_number(lease, "ends");
    return record_lease(realm, lease, error) < 0 ? -1
                                                 : ledger_confirm(realm, KIND_LEASE, lease, error);
}

/* A spare's network is judged under no labels, so it is not for a key that has any. */
static bool may_use_pool(const Realm *realm, const Template *template)
{
    return tenant_allowance(&realm->tenant, ALLOWANCE_POOL) > 0 && !realm->caller.user &&
           !realm->caller.agent && !template->start_command && !template->ready_command;
}

int lease_create(Realm *realm, const Template *template, const json_t *request, Nanoseconds timeout,
                 Lease *lease, Error *error)
{
    AUTO_POLICY Policy policy = {0};
    if (terms_draw_up(realm, template, request, &policy, error) < 0 ||
        tenure_check_timeout(realm, policy.runs_in, timeout, error) < 0 ||
        terms_require_tier(&policy, error) < 0 ||
        brokering_check_start(realm, &policy, error) < 0 ||
        served_volumes_require_room(realm, json_object_get(request, "volumeMounts"), error) < 0) {
        return -1;
    }
    AUTO_JSON json_t *body = describe(template, request, &policy);
    if (may_use_pool(realm, template)) {
        grant(realm, timeout, body);
        Digest terms = digest_terms(realm, template, &policy);
        int found = ledger_take_spare(realm, terms.text, body, lease, error);
        if (found != 0) {
            return found < 0 ? -1
                             : settle(realm, KIND_LEASE, lease, record_lease(realm, lease, error));
        }
    }

    bool has_failed = ledger_open(realm, KIND_LEASE, json_incref(body), lease, error) < 0 ||
                      start_sandbox(realm, template, &policy, lease, error) < 0 ||
                      run_template(realm, template, lease, error) < 0 ||
                      confirm(realm, lease, timeout, error) < 0;
    return settle(realm, KIND_LEASE, lease, has_failed ? -1 : 0);
}

static int copy_sandbox(Realm *realm, const Lease *source, Lease *lease, Error *error)
{
    AUTO_NAMED Named parent = {0};
    AUTO_NAMED Named copy = {.state = &realm->state, .caller = &realm->caller};
    if (lease_open(realm, source, &parent, error) < 0 ||
        bulk_require_copyable(&parent, (uint64_t)entry_number(source, "disk"), error) < 0 ||
        named_copy(&parent, BRANCH_SANDBOX, lease->name, error) < 0 ||
        named_open(&copy, BRANCH_SANDBOX, lease->name, error) < 0) {
        return -1;
    }
    json_object_set_new(lease->body, "branch", json_string(copy.branch.id.text));
    return named_start(&copy, error);
}

int lease_fork(Realm *realm, const Lease *source, Nanoseconds timeout, Lease *lease, Error *error)
{
    if (tenure_check_timeout(realm, entry_text(source, "runs_in"), timeout, error) < 0 ||
        lease_refuse_quarantined(realm, source, error) < 0 ||
        served_volumes_require_room(realm, lease_wish(source, "volumeMounts"), error) < 0) {
        return -1;
    }
    json_t *body = json_deep_copy(source->body);
    json_object_del(body, "ports");
    json_object_del(body, LEASE_SHARERS);
    bool has_failed = ledger_open(realm, KIND_LEASE, body, lease, error) < 0 ||
                      copy_sandbox(realm, source, lease, error) < 0 ||
                      confirm(realm, lease, timeout, error) < 0;
    return settle(realm, KIND_LEASE, lease, has_failed ? -1 : 0);
}

int lease_hand_over(Realm *realm, Lease *lease, Error *error)
{
    json_t *changes = json_object();
    set_holder(realm, changes);
    return lease_update(realm, lease, changes, error) < 0 ? -1 : record_lease(realm, lease, error);
}

/* Without this it is only slower at its first command. */
static void have_stand_by(Realm *realm, const Lease *spare)
{
    AUTO_CONTACT Channel contact = CONTACT_NONE;
    Error ignored;
    if (!lease_is_remote(spare) && contact_open(&contact, &realm->state, spare->name)) {
        contact_order(&contact, ORDER_STAND_BY, NULL, NULL, &ignored);
    }
}

static int start_spare(Realm *realm, const Template *template, const Policy *policy, Lease *spare,
                       Error *error)
{
    json_t *body = json_pack("{sssIss*}", "terms", digest_terms(realm, template, policy).text,
                             "generation", (json_int_t)entry_number(&realm->tenant, "generation"),
                             "runs_in", policy->runs_in);
    if (ledger_open(realm, KIND_SPARE, body, spare, error) < 0 ||
        start_sandbox(realm, template, policy, spare, error) < 0) {
        return -1;
    }
    have_stand_by(realm, spare);
    json_object_set_new(spare->body, "state", json_string(LEASE_RUNNING));
    spare->due = spare->created + SPARE_LIFE;
    return ledger_confirm(realm, KIND_SPARE, spare, error);
}

int spare_create(Realm *realm, Error *error)
{
    AUTO_TEMPLATE Template template = {0};
    AUTO_POLICY Policy policy = {0};
    AUTO_ENTRY Lease spare = {0};
    AUTO_JSON json_t *request = json_object();
    if (template_resolve(realm, TEMPLATE_BASE, &template, error) < 0 ||
        terms_draw_up(realm, &template, request, &policy, error) < 0 ||
        brokering_check_start(realm, &policy, error) < 0) {
        return -1;
    }
    return settle(realm, KIND_SPARE, &spare, start_spare(realm, &template, &policy, &spare, error));
}
