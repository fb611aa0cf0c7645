/*
 * A waiter's body gains `placed` together with its placement, or else `refusal`. The waiter then
 * deletes its entry. So the entry of a dead one tells of a placement that nobody has heard of.
 */
#include "fleet/waiting.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "fleet/environments.h"
#include "fleet/presence.h"
#include "fleet/records.h"
#include "fleet/vacancies.h"

#define LOOK_INTERVAL (20 * MILLISECOND)
#define LEISURELY_LOOK_INTERVAL (100 * MILLISECOND)
#define EAGER_PERIOD (2 * SECOND)

static bool is_settled(const Entry *waiter)
{
    return entry_flag(waiter, "placed") || entry_text(waiter, "refusal");
}

Needs waiting_needs(const Entry *waiter)
{
    return needs_from_json(json_object_get(waiter->body, "needs"));
}

static int withdraw(State *top, const Entry *waiter, Error *error)
{
    if (entry_flag(waiter, "placed") &&
        entry_delete(top, KIND_PLACEMENT, waiter->name, error) < 0) {
        return -1;
    }
    return entry_delete(top, KIND_WAITING, waiter->name, error);
}

/* Within a transaction it also clears up after those that are dead. */
static int gather(State *top, const char *environment, bool clears_up, Entries *waiters,
                  Error *error)
{
    AUTO_ENTRIES Entries all = {0};
    int result = entries_list(top, KIND_WAITING, environment, &all, error);
    for (size_t i = 0; result == 0 && i < all.count; i++) {
        Entry *waiter = &all.items[i];
        if (!presence_holds(top, PRESENCE_ACTIVE, waiter->name)) {
            result = clears_up ? withdraw(top, waiter, error) : 0;
        } else if (!is_settled(waiter)) {
            APPEND(waiters->items, waiters->count, *waiter);
            *waiter = (Entry){0};
        }
    }
    return result;
}

int waiting_list(State *top, const char *environment, Entries *waiters, Error *error)
{
    return gather(top, environment, false, waiters, error);
}

static int place(Vacancies *vacancies, Worker *worker, Entry *waiter, Error *error)
{
    json_t *body = json_pack("{ssssss}", "tenant", entry_text(waiter, "tenant"), "sandbox",
                             entry_text(waiter, "sandbox"), "environment", waiter->owner);
    AUTO_ENTRY Placement placement = entry_make(waiter->name, worker->name, body);
    json_object_set_new(waiter->body, "placed", json_true());
    if (entry_save(vacancies->top, KIND_PLACEMENT, &placement, error) < 0 ||
        entry_save(vacancies->top, KIND_WAITING, waiter, error) < 0) {
        return -1;
    }
    return vacancies_fill(vacancies, worker, error);
}

/* Leaves those that it has settled marked so in `waiters`. */
static int hand_out(State *top, const char *name, Entries *waiters, Error *error)
{
    AUTO_ENTRY Environment environment = {0};
    AUTO_VACANCIES Vacancies vacancies = {0};
    if (gather(top, name, true, waiters, error) < 0) {
        return -1;
    }
    if (waiters->count > 0 && (entry_load(top, KIND_ENVIRONMENT, name, &environment, error) < 0 ||
                               vacancies_survey(&vacancies, top, name, error) < 0)) {
        return -1;
    }

    int result = 0;
    for (size_t i = 0; result == 0 && i < waiters->count; i++) {
        Entry *waiter = &waiters->items[i];
        if (!environment_admits(&environment, entry_text(waiter, "tenant"))) {
            json_object_set_new(waiter->body, "refusal",
                                json_string("the tenant no longer has it"));
            result = entry_save(top, KIND_WAITING, waiter, error);
            continue;
        }
        Needs needs = waiting_needs(waiter);
        Worker *worker = vacancies_choose(&vacancies, &needs);
        result = worker ? place(&vacancies, worker, waiter, error) : 0;
    }
    return result;
}

int waiting_dispatch(State *top, const char *environment, Error *error)
{
    AUTO_ENTRIES Entries waiters = {0};
    Deal deal;
    return deal_begin(&deal, top, error) < 0
               ? -1
               : deal_end(&deal, hand_out(top, environment, &waiters, error), error);
}

int waiting_explain(State *top, const char *id, const char *obstacle, Error *error)
{
    json_t *changes = json_pack("{so}", "obstacle", json_from_text(obstacle));
    return record_update(top, KIND_WAITING, id, changes, error) < 0 ? -1 : 0;
}

int waiting_refuse(State *top, const char *id, const char *reason, Error *error)
{
    json_t *changes = json_pack("{so}", "refusal", json_from_text(reason));
    return record_update(top, KIND_WAITING, id, changes, error) < 0 ? -1 : 0;
}

/*
 * Where tenants share it, one may take a place only while it has fewer than are still free. So one
 * gets half, two get a third each, and a newcomer finds a place as long as any is left.
 */
static int require_queue_room(const Environment *environment, const Entries *waiters,
                              const Application *application, Error *error)
{
    int64_t vacant = environment_proviso(environment, PROVISO_QUEUE);
    int64_t own = 0;
    for (size_t i = 0; i < waiters->count; i++) {
        const Entry *waiter = &waiters->items[i];
        if (!is_settled(waiter) && !text_equals(waiter->name, application->id.text)) {
            vacant--;
            own += text_equals(entry_text(waiter, "tenant"), application->tenant);
        }
    }
    if (vacant > (environment_is_shared(environment) ? own : 0)) {
        return 0;
    }
    return fail_as(error, EAGAIN,
                   "no worker of the environment %s has room, and %s; try again later, add a "
                   "worker, or have it lengthened with: cordon environment set %s --queue N",
                   environment->name,
                   vacant > 0 ? "the tenant has its share of the queue" : "its queue is full",
                   environment->name);
}

/* Returns 1, and leaves the queue, if it has been given a place. */
static int claim(State *top, const SandboxId *id, Entry *waiter, Placement *placement, Error *error)
{
    int found = entry_load(top, KIND_WAITING, id->text, waiter, error);
    if (found <= 0 || !entry_flag(waiter, "placed")) {
        return found < 0 ? -1 : 0;
    }
    return entry_delete(top, KIND_WAITING, id->text, error) < 0
               ? -1
               : placement_load(top, id, placement, error);
}

/* What an earlier waiter for the same sandbox left must not pass for this one's. */
static int require_newcomer(State *top, const SandboxId *id, Error *error)
{
    AUTO_ENTRY Entry earlier = {0};
    bool waits = presence_holds(top, PRESENCE_ACTIVE, id->text);
    int found = waits ? 0 : entry_load(top, KIND_WAITING, id->text, &earlier, error);
    if (found < 0 || (found > 0 && withdraw(top, &earlier, error) < 0)) {
        return -1;
    }
    found = waits ? 1 : placement_load(top, id, &earlier, error);
    return found > 0 ? fail_as(error, EEXIST, "the sandbox has a worker, or waits for one") : found;
}

typedef struct {
    State *top;
    const Application *application;
    Entry waiter;
    int presence;
} Applicant;

static void applicant_done(Applicant *applicant)
{
    entry_done(&applicant->waiter);
    close_fd(&applicant->presence);
}

/* Returns 1 if it was placed at once. */
static int join(Applicant *applicant, Placement *placement, Error *error)
{
    State *top = applicant->top;
    const Application *application = applicant->application;
    AUTO_ENTRY Environment environment = {0};
    if (environment_find_for(top, application->environment, application->tenant, &environment,
                             error) < 0 ||
        require_newcomer(top, &application->id, error) < 0) {
        return -1;
    }
    applicant->presence = presence_take(top, PRESENCE_ACTIVE, application->id.text);
    if (applicant->presence < 0) {
        return fail_errno(error, "cannot take a lock in %s", top->path);
    }

    json_t *body = json_pack("{ssssso}", "tenant", application->tenant, "sandbox",
                             application->sandbox, "needs", needs_to_json(&application->needs));
    applicant->waiter = entry_make(application->id.text, environment.name, body);
    applicant->waiter.due =
        applicant->waiter.created + environment_proviso(&environment, PROVISO_WAIT);
    AUTO_ENTRIES Entries waiters = {0};
    if (entry_save(top, KIND_WAITING, &applicant->waiter, error) < 0 ||
        hand_out(top, environment.name, &waiters, error) < 0) {
        return -1;
    }
    int is_placed = claim(top, &application->id, &applicant->waiter, placement, error);
    return is_placed != 0 ? is_placed
                          : require_queue_room(&environment, &waiters, application, error);
}

/* Returns 0 once it is settled or its time is over, and 1 if the petitioner has left. */
static int stand(Applicant *applicant, const Petitioner *petitioner, Error *error)
{
    Nanoseconds began = clock_steady();
    Nanoseconds deadline = began + applicant->waiter.due - applicant->waiter.created;
    while (!is_settled(&applicant->waiter) && clock_steady() < deadline) {
        bool is_eager = clock_steady() < began + EAGER_PERIOD;
        Nanoseconds pause = is_eager ? LOOK_INTERVAL : LEISURELY_LOOK_INTERVAL;
        if (!petitioner) {
            clock_sleep(pause);
        } else if (!petitioner->stays(petitioner->context, pause)) {
            return 1;
        }
        if (entry_load(applicant->top, KIND_WAITING, applicant->waiter.name, &applicant->waiter,
                       error) < 0) {
            return -1;
        }
    }
    return 0;
}

static void explain_failure(const Applicant *applicant, Error *error)
{
    const Entry *waiter = &applicant->waiter;
    if (entry_text(waiter, "refusal")) {
        error_set_number(error, ENOTSUP, "the environment %s cannot take the sandbox: %s",
                         waiter->owner, entry_text(waiter, "refusal"));
        return;
    }
    AUTO_VACANCIES Vacancies vacancies = {0};
    AUTO_FREE char *reason = text_copy_optional(entry_text(waiter, "obstacle"));
    if (!reason && vacancies_survey(&vacancies, applicant->top, waiter->owner, error) < 0) {
        return;
    }
    if (!reason) {
        reason = vacancies_explain(&vacancies, &applicant->application->needs);
    }
    AUTO_FREE char *wait = format_duration(waiter->due - waiter->created);
    error_set_number(error, ETIMEDOUT,
                     "the sandbox found no place in the environment %s within %s: %s",
                     waiter->owner, wait, reason);
}

/* Returns 1 with a placement. Either way it is out of the queue. */
static int leave(Applicant *applicant, bool is_wanted, Placement *placement, Error *error)
{
    State *top = applicant->top;
    const SandboxId *id = &applicant->application->id;
    int is_placed = claim(top, id, &applicant->waiter, placement, error);
    if (is_placed == 0) {
        return entry_delete(top, KIND_WAITING, id->text, error);
    }
    return is_placed > 0 && !is_wanted ? placement_release(top, id, RELEASE_CLEAN, error)
                                       : is_placed;
}

int placement_await(State *top, const Application *application, const Petitioner *petitioner,
                    Placement *placement, Error *error)
{
    CLEANUP(applicant_done) Applicant applicant = {top, application, .presence = -1};
    Deal deal;
    int is_placed = deal_begin(&deal, top, error) < 0
                        ? -1
                        : deal_end(&deal, join(&applicant, placement, error), error);
    if (is_placed != 0) {
        return is_placed < 0 ? -1 : 0;
    }

    int has_left = stand(&applicant, petitioner, error);
    if (has_left < 0 || deal_begin(&deal, top, error) < 0) {
        return -1;
    }
    is_placed = deal_end(&deal, leave(&applicant, !has_left, placement, error), error);
    if (is_placed != 0) {
        return is_placed < 0 ? -1 : 0;
    }
    if (has_left) {
        return fail_as(error, ECANCELED, "the client left while its sandbox waited for a worker");
    }
    explain_failure(&applicant, error);
    return -1;
}
