/*
 * The runner of one site (kubernetes/sites.h), which the server starts.
 *
 *   API server -> watch -> mirror -+                      +-> errands -> API server
 *                                  +-> reckoning -> moves +
 *   database ------------> ledger -+                      +-> database
 *
 * A worker is recorded before its Pod is asked for, and a Pod is deleted only once its worker is
 * forgotten. So the runner can be killed at any moment, and the next one mends what is left.
 */
#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>

#include "base/escape.h"
#include "base/process.h"
#include "base/text.h"
#include "fleet/waiting.h"
#include "kubernetes/runner/errands.h"
#include "kubernetes/runner/ledger.h"
#include "kubernetes/runner/watch.h"

#define TICK (25 * MILLISECOND)
#define LONGEST_REST SECOND
#define SHORT_REST (100 * MILLISECOND)
#define ALERTNESS (2 * SECOND)
#define LOCK_PAUSE (200 * MILLISECOND)

/* A worker that is still there after this long did not merely greet and crash. */
#define PROBATION (10 * SECOND)

enum { REST_PER_WORK = 3, FAILURES_WORTH_TELLING = 3 };

typedef struct {
    State top;
    const char *name;
    PodSite site;
    KubernetesSettings settings;
    json_t *settings_source;

    Api api;
    Mirror mirror;
    PodWatch watch;
    Errands errands;
    Streaks streaks;

    json_t *explanations;    /* what each waiter has been told */
    char *stamp;             /* of all that the last reckoning knew */
    Nanoseconds alert_until; /* short pauses may end before this steady time */
    bool has_complained;
    bool is_finished;
} Runner;

/* New settings may mend what kept failing, so nothing waits out an old pause. */
static int take_settings(Runner *runner, Error *error)
{
    json_t *document = json_object_get(runner->site.body, "settings");
    if (json_equal(document, runner->settings_source)) {
        return 0;
    }

    kubernetes_settings_done(&runner->settings);
    json_decref(runner->settings_source);
    runner->settings_source = json_incref(document);
    streaks_done(&runner->streaks);
    pod_watch_restart(&runner->watch);
    return kubernetes_settings_restore(&runner->settings, document, error);
}

static void note_failure(Runner *runner, const PodSize *size, const char *reason)
{
    if (streaks_add(&runner->streaks, size, reason, clock_wall())) {
        notice("environment %s: %s", runner->site.owner, reason);
    }
}

static void make_pod(Runner *runner, const PodSize *size)
{
    Error error;
    json_t *manifest = ledger_recruit(&runner->top, &runner->site, &runner->settings, size, &error);
    if (manifest) {
        errands_create(&runner->errands, manifest);
    } else {
        note_failure(runner, size, error.message);
    }
}

static int explain(Runner *runner, const Move *move, json_t *explanations, Error *error)
{
    json_object_set_new(explanations, move->subject, json_from_text(move->text));
    if (text_equals(cluster_field(runner->explanations, move->subject), move->text)) {
        return 0;
    }
    return waiting_explain(&runner->top, move->subject, move->text, error);
}

static int make_move(Runner *runner, const Move *move, json_t *explanations, Error *error)
{
    if (move->kind == MOVE_EXPLAIN) {
        return explain(runner, move, explanations, error);
    }
    if (move->kind == MOVE_DELETE) {
        errands_delete(&runner->errands, move->subject);
        return 0;
    }

    /* The database does not count this connection's own changes. */
    free(take_text(&runner->stamp));
    if (move->kind == MOVE_MAKE) {
        make_pod(runner, &move->size);
        return 0;
    }
    if (move->kind == MOVE_REFUSE) {
        return waiting_refuse(&runner->top, move->subject, move->text, error);
    }
    if (move->kind == MOVE_FAIL) {
        note_failure(runner, &move->size, move->text);
    }
    return ledger_dismiss(&runner->top, move, error);
}

/* Adds to the recruits what only this process knows, and learns from those that have done well. */
static void compare_notes(Runner *runner, Ledger *ledger)
{
    for (size_t i = 0; i < ledger->recruit_count; i++) {
        Recruit *recruit = &ledger->recruits[i];
        const Errand *errand = errands_find_creation(&runner->errands, recruit->pod);
        if (errand) {
            recruit->request_reason = errand->reason;
            recruit->request_stage = errand->stage;
        }
        if (recruit->is_used ||
            (recruit->state == WORKER_CONNECTED && clock_wall() - recruit->born > PROBATION)) {
            streaks_break(&runner->streaks, &recruit->size, recruit->born);
        }
    }
    errands_keep_only(&runner->errands, &ledger->pods);
    mirror_sweep(&runner->mirror, &ledger->pods);
}

static Situation describe_situation(const Runner *runner, const Ledger *ledger)
{
    const PodWatch *watch = &runner->watch;
    return (Situation){
        .settings = &runner->settings,
        .is_winding_up = runner->site.due != 0,
        .wall_time = clock_wall(),
        .steady_time = clock_steady(),
        .mirror = watch->has_listed ? &runner->mirror : NULL,
        .blindness = watch->outcome == API_SUCCESS ? NULL : watch->trouble.message,
        .is_blind_for_good = watch->outcome == API_REFUSAL,
        .recruits = ledger->recruits,
        .recruit_count = ledger->recruit_count,
        .claimants = ledger->claimants,
        .claimant_count = ledger->claimant_count,
        .streaks = &runner->streaks,
    };
}

static int close_site_if_done(Runner *runner, const Ledger *ledger, Error *error)
{
    const PodSite *site = &runner->site;
    if (site->due == 0) {
        return 0;
    }

    bool is_empty = runner->watch.has_listed && runner->mirror.count == 0 &&
                    runner->errands.count == 0 && ledger->recruit_count == 0;
    if (entry_flag(site, "has_pods") && !is_empty) {
        if (clock_wall() < site->due) {
            return 0;
        }
        notice("environment %s: giving up on the namespace %s; delete what is left there with the "
               "label " SITE_LABEL "=%s",
               site->owner, runner->settings.namespace, site->name);
    }
    runner->is_finished = true;
    return entry_delete(&runner->top, KIND_SITE, site->name, error);
}

static int take_turn(Runner *runner, Error *error)
{
    int found = site_refresh(&runner->top, runner->name, &runner->site, error);
    if (found <= 0) {
        runner->is_finished = true;
        return found;
    }
    CLEANUP(ledger_done) Ledger ledger = {0};
    if (take_settings(runner, error) < 0 ||
        ledger_read(&ledger, &runner->top, &runner->site, &runner->settings, error) < 0) {
        return -1;
    }

    compare_notes(runner, &ledger);
    Situation situation = describe_situation(runner, &ledger);
    CLEANUP(moves_done) Moves moves = reckon(&situation);
    AUTO_JSON json_t *explanations = json_object();
    for (size_t i = 0; i < moves.count; i++) {
        if (make_move(runner, &moves.items[i], explanations, error) < 0) {
            return -1;
        }
    }
    runner->alert_until = moves.count > 0 ? clock_steady() + ALERTNESS : runner->alert_until;
    json_decref(runner->explanations);
    runner->explanations = json_incref(explanations);
    return close_site_if_done(runner, &ledger, error);
}

/* Returns 1 if anything has changed that a reckoning rests on. Time counts in whole rests. */
static int has_news(Runner *runner, Error *error)
{
    AUTO_LIST List version = {0};
    if (database_list(&runner->top, "PRAGMA data_version", &version, error) < 0) {
        return -1;
    }

    Nanoseconds now = clock_steady();
    Nanoseconds rest = now < runner->alert_until ? SHORT_REST : LONGEST_REST;
    AUTO_FREE char *database = list_join(&version, "");
    uint64_t changes = runner->mirror.changes + runner->errands.changes;
    AUTO_FREE char *stamp = text_format("%s %" PRIu64 " %u %" PRId64, database, changes,
                                        runner->watch.failures, now / rest);
    bool is_new = !runner->stamp || !text_equals(runner->stamp, stamp);
    text_replace(&runner->stamp, stamp);
    return is_new;
}

/* One watch that ends badly is routine. */
static void complain_of_watch(Runner *runner)
{
    const PodWatch *watch = &runner->watch;
    bool is_troubled = watch->failures >= FAILURES_WORTH_TELLING;
    if (is_troubled && !runner->has_complained) {
        notice("environment %s: %s", runner->site.owner, watch->trouble.message);
    }
    runner->has_complained = is_troubled;
}

static int run(Runner *runner, Error *error)
{
    Nanoseconds rests_until = 0;
    while (!runner->is_finished) {
        /* A busy server changes its database all the time, and must keep most of a processor. */
        Nanoseconds begun = clock_steady();
        int news = begun < rests_until ? 0 : has_news(runner, error);
        if (news < 0 || (news > 0 && take_turn(runner, error) < 0)) {
            return -1;
        }
        if (runner->is_finished) {
            break;
        }
        if (news > 0) {
            rests_until =
                clock_steady() + MIN(LONGEST_REST, REST_PER_WORK * (clock_steady() - begun));
        }

        errands_tend(&runner->errands);
        api_turn(&runner->api, TICK);
        pod_watch_tend(&runner->watch);
        errands_tend(&runner->errands);
        complain_of_watch(runner);
    }
    return 0;
}

static int start(Runner *runner, const char *name, Error *error)
{
    SandboxId lock;
    if (!name || !sandbox_id_parse(name, &lock)) {
        return fail(error, "only `cordon serve` starts this program");
    }
    if (state_open(&runner->top, error) < 0 ||
        api_init(&runner->api, &runner->settings, error) < 0) {
        return -1;
    }
    while (!state_claim(&runner->top, &lock)) {
        clock_sleep(LOCK_PAUSE);
    }

    runner->name = name;
    runner->mirror.site = name;
    runner->watch = (PodWatch){.api = &runner->api, .mirror = &runner->mirror};
    runner->errands = (Errands){.api = &runner->api, .mirror = &runner->mirror};
    return 0;
}

int main(int count, char **words)
{
    static Runner runner;
    Error error;
    ignore_write_signals();
    if (start(&runner, count == 2 ? words[1] : NULL, &error) < 0 || run(&runner, &error) < 0) {
        notice("the Kubernetes runner: %s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
