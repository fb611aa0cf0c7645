#include "fleet/workers.h"

#include "base/memory.h"
#include "base/text.h"
#include "db/moments.h"
#include "fleet/peer_keys.h"
#include "fleet/presence.h"
#include "fleet/records.h"
#include "fleet/waiting.h"

/* How long one that has ended is still listed. */
#define REMEMBRANCE HOUR

json_t *needs_to_json(const Needs *needs)
{
    return json_pack("{sssIsfsIsb}", "tier", isolation_label(needs->isolation), "memory",
                     (json_int_t)needs->memory, "cpus", needs->cpus, "disk",
                     (json_int_t)needs->disk, "gpu", needs->gpu);
}

bool tier_parse_label(const char *label, Isolation *isolation)
{
    for (IsolationKind kind = 0; label && kind <= ISOLATION_COUNT; kind++) {
        Isolation candidate = kind < ISOLATION_COUNT ? (Isolation){kind, false}
                                                     : (Isolation){ISOLATION_MICROVM, true};
        if (text_equals(label, isolation_label(candidate))) {
            *isolation = candidate;
            return true;
        }
    }
    return false;
}

Needs needs_from_json(const json_t *object)
{
    Needs needs = {
        .memory = (uint64_t)json_integer_value(json_object_get(object, "memory")),
        .cpus = json_number_value(json_object_get(object, "cpus")),
        .disk = (uint64_t)json_integer_value(json_object_get(object, "disk")),
        .gpu = json_is_true(json_object_get(object, "gpu")),
    };
    tier_parse_label(json_string_value(json_object_get(object, "tier")), &needs.isolation);
    return needs;
}

bool worker_has_ended(const Worker *worker)
{
    return entry_flag(worker, "lost") || entry_flag(worker, "left");
}

WorkerState worker_state(const State *top, const Worker *worker)
{
    if (worker_has_ended(worker)) {
        return entry_flag(worker, "lost") ? WORKER_LOST : WORKER_LEFT;
    }
    if (entry_number(worker, "greeted") == 0) {
        return WORKER_EXPECTED;
    }
    return presence_holds(top, PRESENCE_ACTIVE, worker->name) ? WORKER_CONNECTED : WORKER_SILENT;
}

static const char *worker_state_name(WorkerState state)
{
    static const char *const names[] = {"expected", "connected", "silent", "lost", "left"};
    return names[state];
}

static bool answers_to(const Worker *worker, const char *word)
{
    const char *name = entry_text(worker, "name");
    return (*word && text_after(worker->name, word)) ||
           (name && text_equals(name, word) && !worker_has_ended(worker));
}

int worker_resolve(State *top, const char *word, Worker *worker, Error *error)
{
    /* A worker chooses its name, which must not hide another's ID. */
    int found = entry_load(top, KIND_WORKER, word, worker, error);
    AUTO_ENTRIES Entries all = {0};
    if (found != 0 || entries_list(top, KIND_WORKER, NULL, &all, error) < 0) {
        return found > 0 ? 0 : -1;
    }
    const Worker *match = NULL;
    for (size_t i = 0; i < all.count; i++) {
        if (!answers_to(&all.items[i], word)) {
            continue;
        }
        if (match) {
            return fail(error, "'%.100s' fits more than one worker; give its whole ID", word);
        }
        match = &all.items[i];
    }
    if (!match) {
        return fail(error, "there is no worker '%.100s'; see: cordon worker list", word);
    }
    return entry_load(top, KIND_WORKER, match->name, worker, error) < 0 ? -1 : 0;
}

int workers_list_connected(State *top, const char *environment, Entries *workers, Error *error)
{
    AUTO_ENTRIES Entries all = {0};
    if (entries_list_lasting(top, KIND_WORKER, environment, &all, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < all.count; i++) {
        if (worker_state(top, &all.items[i]) == WORKER_CONNECTED) {
            APPEND(workers->items, workers->count, all.items[i]);
            all.items[i] = (Worker){0};
        }
    }
    return 0;
}

int worker_update(State *top, const char *id, json_t *changes, Error *error)
{
    return record_update(top, KIND_WORKER, id, changes, error);
}

char *worker_expect(State *top, const Expectation *expectation, const Caller *caller,
                    Worker *worker, Error *error)
{
    SandboxId id = sandbox_id_new();
    AUTO_ENTRY PeerKey key = {0};
    PeerKeyOrder order = {.environment = expectation->environment, .worker = id.text};
    Deal deal;
    if (deal_begin(&deal, top, error) < 0) {
        return NULL;
    }
    AUTO_FREE char *text = peer_key_create(top, &order, caller, &key, error);
    if (text) {
        json_t *fits = needs_to_json(&expectation->fits);
        json_object_set_new(fits, "until", json_integer(expectation->until));
        *worker = entry_make(id.text, expectation->environment,
                             json_pack("{sosisbssso}", "name", json_from_text(expectation->name),
                                       "room", 1, "once", true, "key", key.name, "fits", fits));
    }
    int result = text ? entry_save(top, KIND_WORKER, worker, error) : -1;
    return deal_end(&deal, result, error) < 0 ? NULL : take_text(&text);
}

typedef struct {
    State *top;
    Worker worker;
    const Caller *caller;
    const char *reason;
    const char *run;
} Revision;

typedef int Reviser(Revision *revision, Error *error);

/* Returns what the reviser does, or 0 if there is no such worker. */
static int revise(Revision revision, const char *id, Reviser *reviser, Error *error)
{
    Deal deal;
    if (deal_begin(&deal, revision.top, error) < 0) {
        return -1;
    }
    int found = entry_load(revision.top, KIND_WORKER, id, &revision.worker, error);
    int result = found > 0 ? reviser(&revision, error) : found;
    entry_done(&revision.worker);
    return deal_end(&deal, result, error);
}

static int save_and_log(Revision *revision, const char *action, Error *error)
{
    const Worker *worker = &revision->worker;
    if (entry_save(revision->top, KIND_WORKER, worker, error) < 0) {
        return -1;
    }
    json_t *detail = json_pack("{ssss?ss*}", "environment", worker->owner, "name",
                               entry_text(worker, "name"), "reason", entry_text(worker, "reason"));
    return record_audit(revision->top, revision->caller, action, worker->name, detail, error);
}

static int mark_draining(Revision *revision, Error *error)
{
    Worker *worker = &revision->worker;
    bool is_ordered = entry_flag(worker, "draining") && !entry_text(worker, "draining_run");
    if (worker_has_ended(worker) || is_ordered) {
        return 0;
    }
    json_object_set_new(worker->body, "draining_run", json_from_text(revision->run));
    json_object_set_new(worker->body, "draining", json_true());

    /* Or a worker could fill the log, by beginning one run after another. */
    if (revision->run && entry_flag(worker, "was_drained")) {
        return entry_save(revision->top, KIND_WORKER, worker, error);
    }
    json_object_set_new(worker->body, "was_drained", json_true());
    return save_and_log(revision, "worker.drain", error);
}

int worker_drain(State *top, const char *id, const Caller *caller, Error *error)
{
    return revise((Revision){top, .caller = caller}, id, mark_draining, error);
}

int worker_drain_run(State *top, const char *id, const char *run, Error *error)
{
    return revise((Revision){top, .run = run}, id, mark_draining, error);
}

static bool has_own_key(const Worker *worker)
{
    return json_object_get(worker->body, "fits") && entry_text(worker, "key");
}

/* `ending` is "lost" or "left". */
static int end(Revision *revision, const char *ending, Error *error)
{
    Worker *worker = &revision->worker;
    AUTO_FREE char *action = text_format("worker.%s", ending);
    json_object_set_new(worker->body, ending, json_true());
    json_object_set_new(worker->body, "reason", json_from_text(revision->reason));
    worker->due = clock_wall() + REMEMBRANCE;
    if (has_own_key(worker) &&
        peer_key_revoke(revision->top, entry_text(worker, "key"), revision->caller, error) < 0) {
        return -1;
    }
    return save_and_log(revision, action, error);
}

static int mark_lost(Revision *revision, Error *error)
{
    const Worker *worker = &revision->worker;
    const char *earlier = entry_text(worker, "reason");
    if (entry_flag(worker, "left") || (earlier && text_equals(earlier, revision->reason))) {
        return 0;
    }
    AUTO_ENTRIES Entries placements = {0};
    int result = entries_list(revision->top, KIND_PLACEMENT, worker->name, &placements, error);
    for (size_t i = 0; result == 0 && i < placements.count; i++) {
        Placement *placement = &placements.items[i];
        const char *loss = placement_loss(placement);
        if (!loss || (earlier && text_equals(loss, earlier))) {
            placement_note_loss(placement, revision->reason);
            result = entry_save(revision->top, KIND_PLACEMENT, placement, error);
        }
    }
    return result < 0 ? -1 : end(revision, "lost", error);
}

int worker_lose(State *top, const char *id, const char *reason, const Caller *caller, Error *error)
{
    return revise((Revision){top, .caller = caller, .reason = reason}, id, mark_lost, error);
}

static int forget(Revision *revision, Error *error)
{
    const Worker *worker = &revision->worker;
    if (!worker_has_ended(worker) && mark_lost(revision, error) < 0) {
        return -1;
    }
    if (has_own_key(worker) &&
        entry_delete(revision->top, KIND_PEER_KEY, entry_text(worker, "key"), error) < 0) {
        return -1;
    }
    return entry_delete(revision->top, KIND_WORKER, worker->name, error);
}

int worker_remove(State *top, const char *id, Error *error)
{
    return revise((Revision){top, .reason = "its worker was removed"}, id, forget, error);
}

/* A count, so that the end of one inventory does not answer a later wish for another. */
static int count_untidiness(Revision *revision, Error *error)
{
    Worker *worker = &revision->worker;
    json_object_set_new(worker->body, "untidy", json_integer(entry_number(worker, "untidy") + 1));
    return entry_save(revision->top, KIND_WORKER, worker, error);
}

int worker_mark_untidy(State *top, const char *id, Error *error)
{
    return revise((Revision){.top = top}, id, count_untidiness, error);
}

bool worker_takes_no_more(const Worker *worker)
{
    return entry_flag(worker, "draining") ||
           (entry_flag(worker, "once") && entry_flag(worker, "used"));
}

static int dismiss(Revision *revision, Error *error)
{
    const Worker *worker = &revision->worker;
    if (worker_has_ended(worker) || !worker_takes_no_more(worker)) {
        return 0;
    }
    int count = placements_count(revision->top, worker->name, NULL, error);
    if (count != 0) {
        return count < 0 ? -1 : 0;
    }
    revision->reason = entry_flag(worker, "draining") ? "it was drained" : "it has served its one";
    return end(revision, "left", error) < 0 ? -1 : 1;
}

int worker_dismiss_if_done(State *top, const char *id, Error *error)
{
    return revise((Revision){.top = top}, id, dismiss, error);
}

json_t *worker_to_json(State *top, const Worker *worker, const char *tenant)
{
    Error ignored;
    const json_t *tiers = json_object_get(worker->body, "tiers");

    /* Why a Pod ended tells of its sandbox, which may be another tenant's. */
    const char *reason = tenant && has_own_key(worker) ? NULL : entry_text(worker, "reason");
    json_t *object = json_object();
    json_object_set_new(object, "id", json_from_text(worker->name));
    json_object_set_new(object, "name", json_from_text(entry_text(worker, "name")));
    json_object_set_new(object, "environment", json_from_text(worker->owner));
    json_object_set_new(object, "state", json_string(worker_state_name(worker_state(top, worker))));
    json_object_set_new(object, "reason", json_from_text(reason));
    json_object_set_new(object, "draining", json_boolean(entry_flag(worker, "draining")));
    json_object_set_new(object, "once", json_boolean(entry_flag(worker, "once")));
    json_object_set_new(object, "sandboxes",
                        json_integer(placements_count(top, worker->name, tenant, &ignored)));
    json_object_set_new(object, "room", json_integer(entry_number(worker, "room")));
    json_object_set_new(object, "tiers", tiers ? json_deep_copy(tiers) : json_array());
    json_object_set_new(object, "gpu", json_boolean(entry_flag(worker, "gpu")));
    json_object_set_new(object, "created", moment_to_json(worker->created));
    json_object_set_new(object, "greeted", moment_to_json(entry_number(worker, "greeted")));
    if (!tenant) {
        json_object_set_new(object, "key", json_from_text(entry_text(worker, "key")));
        json_object_set_new(object, "trouble", json_from_text(entry_text(worker, "trouble")));
    }
    return object;
}
