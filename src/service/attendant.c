#include "service/attendant.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "fleet/answers.h"
#include "network/briefing.h"
#include "network/ticket.h"
#include "secrets/value.h"
#include "service/cashier.h"
#include "uplink/inlet.h"

/* For the attendant of the same sandbox's last enrolment to end. */
#define CLAIM_PATIENCE (3 * SECOND)
#define CLAIM_PAUSE (10 * MILLISECOND)

#define FAREWELL_PATIENCE (10 * SECOND)

typedef struct {
    const Practice *practice;
    State state;
    char *tenant;
    SandboxId sandbox;
    Buffer authority; /* with its key, until the broker has it */
    List trust;       /* the file with the certificates of `network.ca`, if it has any */
    int inlets;
    Inlet inlet;

    Strand server;
    Strand broker;
    pid_t broker_pid;
    Cashier cashier;
    bool owes_ready; /* the server has said LINK_READY, and a command is still minting */
    bool is_finishing;
} Attendant;

static int claim_sandbox(Attendant *attendant, Error *error)
{
    Nanoseconds deadline = clock_steady() + CLAIM_PATIENCE;
    while (!state_claim(&attendant->state, &attendant->sandbox)) {
        if (clock_steady() > deadline) {
            return fail(error, "sandbox %s is enrolled already", attendant->sandbox.text);
        }
        clock_sleep(CLAIM_PAUSE);
    }
    attendant->inlets =
        open_exactly(attendant->state.directory, STATE_INLETS, O_PATH | O_DIRECTORY);
    return attendant->inlets < 0 ? fail_errno(error, "cannot open its " STATE_INLETS) : 0;
}

static int take_call(Attendant *attendant, Channel *channel, Error *error)
{
    AUTO_JSON json_t *request = NULL;
    int verb = answers_await_call(channel, &request, error);
    if (verb < 0) {
        return -1;
    }
    const char *tenant = json_string_value(json_object_get(request, "tenant"));
    const char *id = json_string_value(json_object_get(request, "id"));
    if (verb != VERB_ENROL || !tenant || !id || !sandbox_id_parse(id, &attendant->sandbox)) {
        return fail(error, "a broker service takes no such call");
    }
    attendant->tenant = text_copy(tenant);

    const Practice *practice = attendant->practice;
    AUTO_BUFFER Buffer certificate = {0};
    if (state_open(&attendant->state, error) < 0 || claim_sandbox(attendant, error) < 0 ||
        identity_make_authority(&practice->identity, &attendant->state, tenant,
                                &attendant->authority, &certificate, error) < 0) {
        return -1;
    }
    json_t *terms = json_pack("{ssss*ss}", "url", practice->url, "pin", practice->pin, "authority",
                              buffer_text(&certificate));
    return answers_send(channel, terms, error);
}

static int take_trust(Attendant *attendant, const Buffer *certificates, Error *error)
{
    if (certificates->size == 0) {
        return 0;
    }
    char *path = certificates_deposit(&attendant->state, buffer_text(certificates), error);
    if (!path) {
        return -1;
    }
    list_adopt(&attendant->trust, path);
    return 0;
}

/* The server sent what the policy says. The proxy and the trust beyond that are this machine's. */
static int settle_surroundings(const Attendant *attendant, Briefing *briefing, Network network,
                               Error *error)
{
    AUTO_FREE char *proxy = take_text(&briefing->proxy);
    AUTO_LIST List exceptions = briefing->no_proxy;
    briefing->no_proxy = (List){0};
    list_done(&briefing->extra_bundles);

    network.proxy = proxy;
    network.no_proxy = exceptions;
    network.authorities = attendant->trust;
    return briefing_take_surroundings(briefing, &network, error);
}

static int launch_broker(Attendant *attendant, Error *error)
{
    Helper helper = {
        .arguments = (const char *const[]){BROKER_PROGRAM, NULL},
        .output = -1,
        .errors = -1,
        .is_detached = true,
    };
    int link = -1;
    attendant->broker_pid = helper_start_linked(&helper, &link, error);
    if (attendant->broker_pid < 0) {
        return -1;
    }
    attendant->broker = strand_over(link);
    return 0;
}

static int brief_broker(Attendant *attendant, const Briefing *briefing, Error *error)
{
    Listeners listeners = LISTENERS_NONE;
    if (inlet_open(&attendant->inlet, attendant->inlets, &attendant->sandbox, &listeners, error) <
        0) {
        return -1;
    }
    AUTO_FRAME Frame frame = {
        .type = LINK_LISTENERS, .fds = {listeners.connections, listeners.questions}, .fd_count = 2};
    AUTO_BUFFER Buffer payload = {0};
    briefing_encode(briefing, &payload);

    int socket = attendant->broker.channel.socket;
    if (link_send(socket, LINK_BRIEFING, BRIEFED_WITHOUT_KEEPER, &payload, error) < 0 ||
        channel_send(socket, &frame, error) < 0) {
        return -1;
    }
    strand_send(&attendant->broker, LINK_AUTHORITY, 0, &attendant->authority);
    value_done(&attendant->authority);
    return 0;
}

static int start_broker(Attendant *attendant, const Frame *frame, Error *error)
{
    if (frame->value != LINK_VERSION || attendant->broker_pid != 0) {
        return fail(error, "it and the server come from different versions of Cordon");
    }
    CLEANUP(briefing_done) Briefing briefing = {0};
    AUTO_POLICY Policy policy = {0};
    if (briefing_decode(&briefing, &frame->payload, error) < 0 ||
        rulebook_read(&briefing.rulebook, &policy, error) < 0 ||
        settle_surroundings(attendant, &briefing, policy.network, error) < 0 ||
        launch_broker(attendant, error) < 0) {
        return -1;
    }
    cashier_open(&attendant->cashier, &policy.network);
    return brief_broker(attendant, &briefing, error);
}

static int admit_token(Attendant *attendant, const Frame *frame, Error *error)
{
    Reader reader = reader_over(frame->payload.data, frame->payload.size);
    Nanoseconds life = (Nanoseconds)reader_u64(&reader);
    const unsigned char *bytes = reader_bytes(&reader, DIGEST_TEXT_SIZE - 1);
    if (reader_require_end(&reader, error) < 0) {
        return -1;
    }
    Digest digest = {0};
    memcpy(digest.text, bytes, DIGEST_TEXT_SIZE - 1);
    inlet_admit(&attendant->inlet, &digest, life);
    strand_send(&attendant->server, LINK_PASS, frame->stream, NULL);
    return 0;
}

static int hear_server(void *context, Frame *frame, Error *error)
{
    Attendant *attendant = context;
    switch (frame->type) {
    case LINK_TRUST:
        return take_trust(attendant, &frame->payload, error);
    case LINK_BRIEFING:
        return start_broker(attendant, frame, error);
    case LINK_NAME:
    case LINK_VALUE:
    case LINK_REVOKED:
        return cashier_take(&attendant->cashier, frame, error);
    case LINK_READY:
        attendant->owes_ready = true;
        return 0;
    case LINK_PASS:
        return admit_token(attendant, frame, error);
    case LINK_SUSPEND:
        inlet_suspend(&attendant->inlet);
        return 0;
    case LINK_CUT:
        inlet_done(&attendant->inlet);
        return 0;
    default:
        attendant->is_finishing |= frame->type == LINK_FINISH;
        strand_send(&attendant->broker, frame->type, frame->stream, &frame->payload);
        return 0;
    }
}

/* The broker parses hostile bytes, so it cannot speak for this process. */
static int hear_broker(void *context, Frame *frame, Error *error)
{
    Attendant *attendant = context;
    switch (frame->type) {
    case LINK_RECORDS:
    case LINK_ASK:
    case LINK_RENEW:
    case LINK_PERMIT:
    case LINK_QUARANTINE:
    case LINK_AMEND:
    case LINK_END_SETUP:
        strand_send(&attendant->server, frame->type, frame->stream, &frame->payload);
        return 0;
    case LINK_FAILED:
        return fail(error, "%s", buffer_text(&frame->payload));
    default:
        return fail(error, "the broker sent message %u, which it should not", frame->type);
    }
}

/*
 * One that crashed is not replaced, or a sandbox could get new budgets that way. One that was
 * killed is: the server enrols the sandbox again when this call ends without a word.
 */
static int bury_broker(Attendant *attendant, Error *error)
{
    AUTO_CLOSE int process = process_open(attendant->broker_pid);
    if (!wait_readable(process, SECOND)) {
        return fail(error, "the broker broke its link");
    }
    int status = process_wait(attendant->broker_pid);
    attendant->broker_pid = 0;
    if (status == EXIT_SUCCESS && attendant->is_finishing) {
        strand_send(&attendant->server, LINK_FINISH, 0, NULL);
        return 0;
    }
    bool was_killed = status == EXIT_BY_SIGNAL + SIGKILL || status == EXIT_BY_SIGNAL + SIGTERM;
    return was_killed ? 0 : fail(error, "the broker died");
}

static int take_turn(Attendant *attendant, Turn *turn, Error *error)
{
    strand_watch(&attendant->server, turn, !attendant->owes_ready);
    strand_watch(&attendant->broker, turn, !strand_is_full(&attendant->server));
    inlet_watch(&attendant->inlet, turn);
    cashier_watch(&attendant->cashier, turn);
    if (turn_take(turn, error) < 0 ||
        strand_serve(&attendant->server, hear_server, attendant, error) < 0 ||
        strand_serve(&attendant->broker, hear_broker, attendant, error) < 0) {
        return -1;
    }

    cashier_serve(&attendant->cashier);
    if (attendant->owes_ready && !cashier_is_busy(&attendant->cashier)) {
        attendant->owes_ready = false;
        strand_send(&attendant->broker, LINK_READY, 0, NULL);
        strand_send(&attendant->server, LINK_READY, 0, NULL);
    }
    return 0;
}

static int attend(Attendant *attendant, Error *error)
{
    attendant->cashier = (Cashier){
        .sealing = &attendant->practice->identity.sealing,
        .tenant = attendant->tenant,
        .server = &attendant->server,
        .broker = &attendant->broker,
    };
    CLEANUP(turn_done) Turn turn = {0};
    while (!attendant->server.has_ended && !attendant->broker.has_ended) {
        if (take_turn(attendant, &turn, error) < 0) {
            return -1;
        }
    }
    return attendant->server.has_ended ? 0 : bury_broker(attendant, error);
}

static void attendant_done(Attendant *attendant)
{
    if (attendant->broker_pid > 0) {
        kill(attendant->broker_pid, SIGKILL);
        process_wait(attendant->broker_pid);
    }
    cashier_done(&attendant->cashier);
    inlet_done(&attendant->inlet);
    strand_done(&attendant->broker);
    close_fd(&attendant->inlets);
    state_close(&attendant->state);

    strand_drain(&attendant->server, FAREWELL_PATIENCE);
    strand_done(&attendant->server);
    value_done(&attendant->authority);
    list_done(&attendant->trust);
    free(attendant->tenant);
}

void attendant_serve(const Practice *practice, int socket)
{
    CLEANUP(attendant_done)
    Attendant attendant = {
        .practice = practice,
        .inlets = -1,
        .inlet = INLET_NONE,
        .server = STRAND_NONE,
        .broker = STRAND_NONE,
    };
    CLEANUP(channel_done) Channel channel = answers_channel(socket);
    Error error;
    if (take_call(&attendant, &channel, &error) < 0) {
        answers_fail(&channel, &error);
        return;
    }

    attendant.server = strand_over(take_fd(&channel.socket));
    if (attend(&attendant, &error) < 0) {
        notice("sandbox %s: %s", attendant.sandbox.text, error.message);
        strand_tell(&attendant.server, LINK_FAILED, 0, error.message);
    }
}
