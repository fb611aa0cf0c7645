#include "keeper/envoy.h"

#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "db/audit.h"
#include "db/brokerage.h"
#include "fleet/calls.h"
#include "fleet/environments.h"
#include "fleet/records.h"
#include "fleet/workers.h"
#include "keeper/dossier.h"
#include "keeper/receipts.h"
#include "secrets/holdings.h"
#include "secrets/trace.h"

#define CALL_PATIENCE (5 * SECOND)
#define PAUSE_WITHOUT_SERVICE (200 * MILLISECOND)
#define PAUSE_BETWEEN_LOOKS SECOND
#define LONGEST_PAUSE (30 * SECOND)

/* Longer than a broker delivers for, and shorter than a gateway waits. */
#define LONGEST_FINISH (25 * SECOND)

/* A broker that is still delivering asks for permits. */
#define LONGEST_FINAL_SILENCE (3 * PERMIT_TIME)

typedef struct {
    State state;
    State top;
    Caller caller;
    Strand keeper;
    Strand deputy;
    Strand service;
    Dossier dossier;
    Receipts receipts;
    Buffer uses; /* the payload of LINK_USES, as the keeper last sent it */

    char *service_id;
    Channel call;      /* to that service, until it is answered or `look` has come */
    json_t *terms;     /* its answer to the call */
    bool is_briefed;   /* the keeper has said LINK_READY */
    bool is_enrolled;  /* so has the present service */
    bool has_run;      /* the sandbox has had a broker */
    bool is_done;      /* the broker has finished, or never will */
    Nanoseconds look;  /* the steady time of the next look at the services */
    Nanoseconds pause; /* after the last of the refusals since it was enrolled; or 0 */
    Nanoseconds ended; /* when the sandbox did; or 0 */
    Nanoseconds heard; /* when the service last spoke */

    /* Each broker counts its questions from 1, and an old answer must not fit a new question. */
    uint32_t questions_before;
    uint32_t last_question;
} Envoy;

static int write_record(Envoy *envoy, AuditEvent event, const char *reason, Error *error)
{
    AUTO_JSON json_t *detail = reason ? json_pack("{so}", "reason", json_from_text(reason)) : NULL;
    event.caller = &envoy->caller;
    event.sandbox = &envoy->dossier.briefing->sandbox;
    event.detail = detail;
    return audit_append(&envoy->state, &event, error);
}

static int record_gap(Envoy *envoy, const char *reason, Error *error)
{
    AuditEvent event = {.action = "net.gap", .decision = {.verdict = VERDICT_DENY}};
    return write_record(envoy, event, reason, error);
}

/* Call it before the service gets the voucher. */
static int record_if_minted(Envoy *envoy, size_t position, Error *error)
{
    const Network *network = envoy->dossier.network;
    if (position >= network->secret_count || !dossier_is_minted(&envoy->dossier, position)) {
        return 0;
    }
    const Secret *secret = &network->secrets[position];
    AuditEvent event = {
        .action = "secret.mint",
        .target = secret->name,
        .decision = {.verdict = VERDICT_ALLOW, .rule = secret->label},
    };
    return write_record(envoy, event, NULL, error);
}

static bool has_service(const Envoy *envoy)
{
    return envoy->service.channel.socket >= 0;
}

static int leave_service(Envoy *envoy, const char *reason, Error *error)
{
    bool was_enrolled = envoy->is_enrolled;
    strand_done(&envoy->service);
    receipts_forget_broker(&envoy->receipts);
    envoy->is_enrolled = false;
    envoy->is_done = envoy->ended != 0;
    envoy->questions_before = envoy->last_question;
    envoy->look = clock_steady() + PAUSE_WITHOUT_SERVICE;
    if (!envoy->has_run) {
        return fail_as(error, ENOTCONN, NO_BROKER_SERVICE);
    }
    return was_enrolled ? record_gap(envoy, reason, error) : 0;
}

static int brief_service(Envoy *envoy, Error *error)
{
    for (size_t i = 0; i < envoy->dossier.network->secret_count; i++) {
        if (record_if_minted(envoy, i, error) < 0) {
            return -1;
        }
    }
    if (dossier_recite(&envoy->dossier, &envoy->service, error) < 0) {
        return -1;
    }
    strand_send(&envoy->service, LINK_USES, 0, &envoy->uses);
    strand_send(&envoy->service, LINK_READY, 0, NULL);
    return 0;
}

/* A sandbox that runs can wait for the next try. */
static int end_failed_call(Envoy *envoy, Error *error)
{
    channel_done(&envoy->call);
    envoy->look = clock_steady() + PAUSE_BETWEEN_LOOKS;
    error->number = ENOTCONN;
    return envoy->has_run ? 0 : fail_within(error, "the broker service");
}

/* It does not wait, since the keeper's orders are owed their receipts meanwhile. */
static int call_service(Envoy *envoy, const char *id, Error *error)
{
    AUTO_JSON json_t *request = json_pack("{ssss}", "tenant", path_name(envoy->state.path), "id",
                                          envoy->dossier.briefing->sandbox.text);
    FleetCall call = {id, VERB_ENROL, request, 0};
    text_replace(&envoy->service_id, id);
    envoy->call = FLEET_CHANNEL_NONE;
    envoy->look = clock_steady() + CALL_PATIENCE;
    return fleet_send_call(&envoy->top, &call, &envoy->call, error) < 0
               ? end_failed_call(envoy, error)
               : 0;
}

static int follow_call(Envoy *envoy, Error *error)
{
    AUTO_FRAME Frame answer = {0};
    ChannelEvent event = channel_receive(&envoy->call, &answer, error);
    if (event == CHANNEL_WAITING && clock_steady() < envoy->look) {
        return 0;
    }
    json_t *terms = NULL;
    int result = event == CHANNEL_FRAME ? fleet_take_answer(&answer, &terms, error)
                                        : fail(error, "it gave no answer");
    if (result < 0) {
        return end_failed_call(envoy, error);
    }

    json_decref(envoy->terms);
    envoy->terms = terms;
    envoy->service = strand_over(take_fd(&envoy->call.socket));
    channel_done(&envoy->call);
    envoy->look = clock_steady() + PAUSE_BETWEEN_LOOKS;
    return brief_service(envoy, error);
}

static bool is_among(const Entries *services, const char *id)
{
    for (size_t i = 0; i < services->count; i++) {
        if (text_equals(services->items[i].name, id)) {
            return true;
        }
    }
    return false;
}

/* New values are sealed to that one's key. */
static const char *find_latest(const Entries *services)
{
    const Worker *latest = &services->items[0];
    for (size_t i = 1; i < services->count; i++) {
        if (entry_number(&services->items[i], "greeted") > entry_number(latest, "greeted")) {
            latest = &services->items[i];
        }
    }
    return latest->name;
}

/* A service that is silent may only be cut off, so it is left only for another. */
static int look_at_services(Envoy *envoy, Error *error)
{
    AUTO_ENTRIES Entries services = {0};
    if (workers_list_connected(&envoy->top, AMONG_BROKERS, &services, error) < 0) {
        return -1;
    }
    if (has_service(envoy) && services.count > 0 && !is_among(&services, envoy->service_id)) {
        return leave_service(envoy, "the broker service fell silent", error);
    }
    if (services.count == 0 && !has_service(envoy) && !envoy->has_run) {
        return fail_as(error, ENOTCONN, NO_BROKER_SERVICE);
    }

    if (services.count > 0 && !has_service(envoy)) {
        return call_service(envoy, find_latest(&services), error);
    }
    envoy->look =
        clock_steady() + (has_service(envoy) ? PAUSE_BETWEEN_LOOKS : PAUSE_WITHOUT_SERVICE);
    return 0;
}

static void pass_answer(Envoy *envoy, const Frame *frame)
{
    if (frame->stream > envoy->questions_before) {
        strand_send(&envoy->service, frame->type, frame->stream - envoy->questions_before,
                    &frame->payload);
    }
}

static int hear_keeper(void *context, Frame *frame, Error *error)
{
    Envoy *envoy = context;
    if (dossier_file(&envoy->dossier, frame, error) < 0) {
        return -1;
    }
    switch (frame->type) {
    case LINK_READY:
        envoy->is_briefed = true;
        envoy->look = clock_steady();
        return 0;
    case LINK_USES:
        buffer_truncate(&envoy->uses, 0);
        buffer_add(&envoy->uses, frame->payload.data, frame->payload.size);
        return 0;
    case LINK_APPROVED:
    case LINK_REFUSED:
        pass_answer(envoy, frame);
        return 0;
    case LINK_FINISH:
        envoy->ended = clock_steady();
        envoy->is_done = !has_service(envoy);
        break;
    case LINK_VALUE:
        if (has_service(envoy) && record_if_minted(envoy, frame->stream, error) < 0) {
            return -1;
        }
        break;
    default:
        break;
    }

    if (envoy->is_briefed && receipt_is_owed_for(frame->type)) {
        receipts_expect(&envoy->receipts, frame, has_service(envoy));
    }
    strand_send(&envoy->service, frame->type, frame->stream, &frame->payload);
    return 0;
}

static int hear_deputy(void *context, Frame *frame, Error *error)
{
    Envoy *envoy = context;
    if (frame->type != LINK_PASS && frame->type != LINK_CUT && frame->type != LINK_SUSPEND) {
        return fail(error, "the deputy sent message %u, which it should not", frame->type);
    }
    strand_send(&envoy->service, frame->type, frame->stream, &frame->payload);
    return 0;
}

static int leave_trace(Envoy *envoy, const Buffer *encoded, Error *error)
{
    Reader reader = reader_over(encoded->data, encoded->size);
    Trace trace;
    if (!trace_decode(&reader, &trace) || reader.left > 0) {
        return fail(error, "the broker service sent a malformed trace");
    }
    AUTO_CLOSE int directory = state_open_running(&envoy->state, &envoy->dossier.briefing->sandbox);
    return traces_append(fd_path(directory).text, encoded, error);
}

/* As on one machine, a value that cannot be had stops a start. */
static int note_missing_value(Envoy *envoy, const Frame *frame, Error *error)
{
    const char *name = dossier_name(&envoy->dossier, frame->stream);
    const char *reason = buffer_text(&frame->payload);
    if (!name) {
        return fail(error, "the broker service spoke of a secret that does not exist");
    }
    if (!envoy->has_run) {
        return fail_as(error, SECRET_IS_MISSING, "the secret %s: on the broker service, %s", name,
                       reason);
    }
    AuditEvent event = {
        .action = "secret.load", .target = name, .decision = {.verdict = VERDICT_DENY}};
    return write_record(envoy, event, reason, error);
}

static void announce_enrolment(Envoy *envoy)
{
    AUTO_FREE char *terms = json_to_line(envoy->terms);
    strand_tell(&envoy->deputy, LINK_READY, 0, terms);
    envoy->is_enrolled = true;
    envoy->has_run = true;
    envoy->pause = 0;
}

/* A service that cannot take a running sandbox back may be mended. A broker's crash is for good. */
static int take_failure(Envoy *envoy, const char *reason, Error *error)
{
    AUTO_FREE char *text = text_format("on the broker service, %s", reason);
    if (!envoy->has_run || envoy->is_enrolled) {
        return fail(error, "%s", text);
    }
    bool is_first = envoy->pause == 0;
    int result = leave_service(envoy, text, error);
    envoy->pause = is_first ? PAUSE_BETWEEN_LOOKS : MIN(2 * envoy->pause, LONGEST_PAUSE);
    envoy->look = clock_steady() + envoy->pause;
    return result == 0 && is_first ? record_gap(envoy, text, error) : result;
}

static int hear_service(void *context, Frame *frame, Error *error)
{
    Envoy *envoy = context;
    envoy->heard = clock_steady();
    if (receipt_is_owed_for(frame->type)) {
        receipts_confirm(&envoy->receipts);
        return 0;
    }
    switch (frame->type) {
    case LINK_READY:
        announce_enrolment(envoy);
        return 0;
    case LINK_PASS:
        strand_send(&envoy->deputy, LINK_PASS, frame->stream, NULL);
        return 0;
    case LINK_TRACE:
        return leave_trace(envoy, &frame->payload, error);
    case LINK_MISSING:
        return note_missing_value(envoy, frame, error);
    case LINK_FINISH:
        envoy->is_done = true;
        return 0;
    case LINK_FAILED:
        return take_failure(envoy, buffer_text(&frame->payload), error);
    case LINK_ASK:
        frame->stream += envoy->questions_before;
        envoy->last_question = MAX(envoy->last_question, frame->stream);
        break;
    default:
        break;
    }
    strand_send(&envoy->keeper, frame->type, frame->stream, &frame->payload);
    return 0;
}

/* Until when the broker's last records are waited for; 0 while the sandbox runs. */
static Nanoseconds find_deadline(const Envoy *envoy)
{
    if (envoy->ended == 0) {
        return 0;
    }
    return MIN(envoy->ended + LONGEST_FINISH,
               MAX(envoy->ended, envoy->heard) + LONGEST_FINAL_SILENCE);
}

static int take_turn(Envoy *envoy, Turn *turn, Error *error)
{
    turn_end_by(turn, receipts_give(&envoy->receipts, &envoy->keeper));
    turn_end_by(turn, clock_sooner(envoy->look, find_deadline(envoy)));
    turn_watch(turn, envoy->call.socket, POLLIN, NULL, NULL);
    strand_watch(&envoy->keeper, turn, true);
    strand_watch(&envoy->deputy, turn, true);
    strand_watch(&envoy->service, turn, !strand_is_full(&envoy->keeper));
    if (turn_take(turn, error) < 0 || strand_serve(&envoy->keeper, hear_keeper, envoy, error) < 0 ||
        strand_serve(&envoy->deputy, hear_deputy, envoy, error) < 0 ||
        strand_serve(&envoy->service, hear_service, envoy, error) < 0) {
        return -1;
    }

    Nanoseconds now = clock_steady();
    if (envoy->is_done) {
        return 0;
    }
    if (envoy->call.socket >= 0) {
        return follow_call(envoy, error);
    }
    if (envoy->service.has_ended || (envoy->ended != 0 && now >= find_deadline(envoy))) {
        return leave_service(envoy, "the link to the broker service ended", error);
    }
    return envoy->look != 0 && now >= envoy->look ? look_at_services(envoy, error) : 0;
}

static int run(Envoy *envoy, Error *error)
{
    if (state_open(&envoy->state, error) < 0 ||
        fleet_open_top(&envoy->state, &envoy->top, error) < 0 ||
        (envoy->has_run && record_gap(envoy, "the sandbox's keeper was ended", error) < 0)) {
        return -1;
    }
    CLEANUP(turn_done) Turn turn = {0};
    while (!envoy->is_done && !envoy->keeper.has_ended) {
        if (take_turn(envoy, &turn, error) < 0) {
            return -1;
        }
    }
    return 0;
}

void envoy_serve(const EnvoyOrder *order)
{
    static Envoy envoy;
    const Briefing *briefing = order->briefing;
    envoy = (Envoy){
        .caller = {briefing->identity, briefing->user, briefing->agent, briefing->task},
        .keeper = strand_over(order->keeper),
        .deputy = strand_over(order->deputy),
        .service = STRAND_NONE,
        .call = FLEET_CHANNEL_NONE,
        .dossier = {.briefing = order->briefing, .network = order->network},
        .has_run = order->is_resumed,
    };

    Error error;
    int result = run(&envoy, &error);
    if (result < 0) {
        strand_tell(&envoy.deputy, LINK_FAILED, (size_t)error.number, error.message);
        strand_tell(&envoy.keeper, LINK_FAILED, 0, error.message);
    }
    strand_drain(&envoy.keeper, LONGEST_FINISH);
    _exit(result < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
