#include "uplink/hookup.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "db/brokerage.h"
#include "fleet/calls.h"
#include "fleet/environments.h"
#include "plan/certificates.h"
#include "sandbox/permits.h"
#include "uplink/excerpt.h"
#include "uplink/keepsake.h"
#include "uplink/token.h"

/* So many tokens are made in the life of one, which leaves time to try again. */
enum { RENEWALS_PER_LIFE = 3 };

#define RETRY_PAUSE (250 * MILLISECOND)
#define REFUSAL_PAUSE (2 * SECOND)
#define FIRST_PATIENCE MINUTE

void hookup_shape_policy(const Policy *policy, json_t *document)
{
    json_object_del(document, "secrets");
    json_object_del(document, "network");
    if (gateway_is_wanted(policy)) {
        json_object_set_new(document, "network",
                            json_pack("{ss}", "mode", NETWORK_MODE_NAMES[NETWORK_RESTRICTED]));
    }
}

static int take_secrets(Hookup *hookup, Error *error)
{
    const HookupOrder *order = &hookup->order;
    const Network *network = &order->policy->network;
    Gateway *gateway = &hookup->gateway;
    gateway->holdings.is_lenient = order->is_resumed;
    gateway->holdings.are_vouchers = brokerage_is_chosen(order->top);
    if (gateway_prepare(gateway, order->policy, order->state, order->caller, order->id, error) <
        0) {
        return -1;
    }
    gateway->briefing.is_setup = order->is_setup;
    gateway->briefing.is_remote = true;

    AUTO_FREE char *directory = state_sandbox_path(order->state, STATE_LIVE, order->id);
    int result = order->is_resumed ? keepsake_restore(&gateway->holdings, network, directory, error)
                                   : keepsake_save(&gateway->holdings, network, directory, error);
    return result < 0 ? -1 : holdings_leave_traces(&gateway->holdings, network, directory, error);
}

static bool uses_service(const Hookup *hookup)
{
    return hookup->gateway.holdings.are_vouchers;
}

/* A sandbox that runs keeps the certificates that it was started with. */
static int take_terms(Hookup *hookup, Error *error)
{
    text_replace(&hookup->ticket.url, hookup->enrolment.url);
    free(hookup->ticket.pin);
    hookup->ticket.pin = text_copy_optional(hookup->enrolment.pin);
    return holdings_learn_traces(&hookup->gateway.holdings, hookup->order.state, error);
}

static int find_service(Hookup *hookup, Error *error)
{
    const HookupOrder *order = &hookup->order;
    Enrolment *enrolment = &hookup->enrolment;
    if (enrolment_begin(enrolment, &hookup->gateway, order->is_resumed, error) < 0) {
        return -1;
    }
    if (order->is_resumed) {
        return holdings_learn_traces(&hookup->gateway.holdings, order->state, error);
    }
    if (enrolment_await(enrolment, ENROLMENT_ACCEPTED, error) < 0 ||
        take_terms(hookup, error) < 0) {
        return -1;
    }

    AUTO_FREE char *issuer = certificates_deposit(order->state, enrolment->authority, error);
    AUTO_BUFFER Buffer certificates = {0};
    if (!issuer || certificates_gather(order->state, issuer, &order->policy->network.authorities,
                                       &certificates, error) < 0) {
        return -1;
    }
    hookup->ticket.certificates = buffer_take(&certificates);
    return 0;
}

/* The server's own needs no URL and no pin: each worker knows the way to it. */
static int find_broker(Hookup *hookup, Error *error)
{
    const HookupOrder *order = &hookup->order;
    AUTO_BUFFER Buffer certificates = {0};
    if (certificates_gather(order->state, NULL, &order->policy->network.authorities, &certificates,
                            error) < 0) {
        return -1;
    }
    hookup->ticket.certificates = buffer_take(&certificates);

    make_directories(order->top->directory, STATE_INLETS, S_IRWXU);
    AUTO_CLOSE int directory =
        open_exactly(order->top->directory, STATE_INLETS, O_PATH | O_DIRECTORY);
    Listeners listeners = LISTENERS_NONE;
    if (inlet_open(&hookup->inlet, directory, order->id, &listeners, error) < 0) {
        return -1;
    }
    return gateway_listen(&hookup->gateway, &listeners, error);
}

static int find_life(Hookup *hookup, Error *error)
{
    AUTO_ENTRY Environment environment = {0};
    if (entry_load(hookup->order.top, KIND_ENVIRONMENT, hookup->order.policy->runs_in, &environment,
                   error) < 0) {
        return -1;
    }
    hookup->life = environment_proviso(&environment, PROVISO_TOKEN_LIFE);
    return 0;
}

static void issue(Hookup *hookup, const char *token)
{
    Digest digest = digest_of(token, strlen(token));
    if (uses_service(hookup)) {
        enrolment_offer(&hookup->enrolment, token, hookup->life);
    } else {
        inlet_admit(&hookup->inlet, &digest, hookup->life);
    }
    hookup->renewal = clock_steady() + hookup->life / RENEWALS_PER_LIFE;
}

static int send_ticket(Hookup *hookup, Error *error)
{
    const HookupOrder *order = &hookup->order;
    hookup->ticket.rules = excerpt_write(&order->policy->network, order->is_setup);
    gateway_add_placeholders(&hookup->gateway, order->is_setup, &hookup->ticket.variables);

    AUTO_FREE char *token = uplink_token_make(order->id, order->worker);
    Ticket ticket = hookup->ticket;
    ticket.token = token;
    issue(hookup, token);
    if (uses_service(hookup) &&
        enrolment_await(&hookup->enrolment, ENROLMENT_ADMITTED, error) < 0) {
        return -1;
    }

    AUTO_JSON json_t *request = fleet_name_sandbox(order->tenant, order->name, order->id);
    json_object_set_new(request, "ticket", ticket_to_json(&ticket));
    FleetCall call = {order->worker, VERB_TICKET, request, FIRST_PATIENCE};
    CLEANUP(channel_done) Channel channel = FLEET_CHANNEL_NONE;
    if (fleet_call(order->top, &call, &channel, NULL, error) < 0) {
        return fail_within(error, "cannot tell the worker how to reach the broker");
    }
    return 0;
}

int hookup_begin(Hookup *hookup, const HookupOrder *order, Error *error)
{
    hookup->order = *order;
    hookup->gateway.policy = order->policy;
    if (!gateway_is_wanted(order->policy)) {
        return 0;
    }
    if (order->policy->network.publish.count > 0) {
        return fail(error, "network.publish does not work with runs_in; a served sandbox's ports "
                           "are reached by their host names");
    }

    Task task = {.policy = order->policy, .caller = order->caller};
    if ((!order->is_resumed && permit_ports(order->state, &task, order->id, error) < 0) ||
        find_life(hookup, error) < 0 || take_secrets(hookup, error) < 0 ||
        (uses_service(hookup) ? find_service : find_broker)(hookup, error) < 0) {
        return -1;
    }
    hookup->renewal = clock_steady();
    return order->is_resumed ? 0 : send_ticket(hookup, error);
}

/*
 * It goes by the worker's own link, and never by the uplink: so whoever has stolen one token does
 * not get the next. One that has not been delivered by now is dropped with its call.
 */
static bool send_token(Hookup *hookup, const char *token)
{
    const HookupOrder *order = &hookup->order;
    AUTO_JSON json_t *request = fleet_name_sandbox(order->tenant, order->name, order->id);
    json_object_set_new(request, "renewal",
                        json_pack("{ssss*ss*}", "token", token, "url", hookup->ticket.url, "pin",
                                  hookup->ticket.pin));

    channel_done(&hookup->courier);
    hookup->courier = FLEET_CHANNEL_NONE;
    FleetCall call = {order->worker, VERB_TICKET, request, 0};
    Error ignored;
    if (fleet_send_call(order->top, &call, &hookup->courier, &ignored) < 0) {
        channel_done(&hookup->courier);
        hookup->renewal = clock_steady() + RETRY_PAUSE;
        return false;
    }
    return true;
}

/* The broker service must know a token before the worker has it, or it would refuse the uplink. */
static void renew(Hookup *hookup)
{
    const Enrolment *enrolment = &hookup->enrolment;
    Nanoseconds next = enrolment->offered + hookup->life / RENEWALS_PER_LIFE;
    if (enrolment->is_admitted && clock_steady() < next) {
        hookup->renewal = next;
        send_token(hookup, enrolment->token);
        return;
    }

    AUTO_FREE char *token = uplink_token_make(hookup->order.id, hookup->order.worker);
    if (uses_service(hookup) || send_token(hookup, token)) {
        issue(hookup, token);
    }
}

static void on_enrolment(void *context, short events)
{
    (void)events;
    Hookup *hookup = context;
    Error ignored;
    EnrolmentEvent event = hookup->enrolment.line.socket < 0
                               ? ENROLMENT_NOTHING
                               : enrolment_hear(&hookup->enrolment, &ignored);
    if (event == ENROLMENT_ACCEPTED) {
        take_terms(hookup, &ignored);
    }
    if (event != ENROLMENT_NOTHING) {
        hookup->renewal = event == ENROLMENT_FAILED ? 0 : clock_steady();
    }
}

static void on_courier(void *context, short events)
{
    (void)events;
    Hookup *hookup = context;
    AUTO_FRAME Frame frame = {0};
    Error ignored;
    ChannelEvent event = channel_receive(&hookup->courier, &frame, &ignored);
    if (event == CHANNEL_WAITING) {
        return;
    }
    channel_done(&hookup->courier);
    if (frame.type != VERB_DONE && hookup->renewal != 0) {
        Nanoseconds pause = event == CHANNEL_CLOSED ? RETRY_PAUSE : REFUSAL_PAUSE;
        hookup->renewal = clock_sooner(hookup->renewal, clock_steady() + pause);
    }
}

/* If the broker cannot be started, nothing listens. */
static void on_knock(void *context, short events)
{
    (void)events;
    Hookup *hookup = context;
    Error ignored;
    if (hookup->gateway.knocks >= 0) {
        gateway_answer(&hookup->gateway, &ignored);
    }
}

/* The next token undoes it, and is due as soon as the pause is over. */
static void suspend(Hookup *hookup)
{
    inlet_suspend(&hookup->inlet);
    enrolment_suspend(&hookup->enrolment);
    hookup->renewal = clock_steady();
}

void hookup_watch(Hookup *hookup, bool is_paused, Turn *turn)
{
    if (is_paused && !hookup->is_suspended && hookup->renewal != 0) {
        suspend(hookup);
    }
    hookup->is_suspended = is_paused;
    if (!is_paused && hookup->renewal != 0 && clock_steady() >= hookup->renewal) {
        renew(hookup);
    }
    turn_end_by(turn, is_paused ? 0 : hookup->renewal);
    turn_watch(turn, hookup->courier.socket, POLLIN, on_courier, hookup);
    turn_watch(turn, hookup->gateway.knocks, POLLIN, on_knock, hookup);
    turn_watch(turn, hookup->enrolment.line.socket, POLLIN, on_enrolment, hookup);
    inlet_watch(&hookup->inlet, turn);
}

void hookup_cut(Hookup *hookup)
{
    hookup->renewal = 0;
    channel_done(&hookup->courier);
    inlet_done(&hookup->inlet);
    enrolment_cut(&hookup->enrolment);
}

json_t *hookup_finish(Hookup *hookup, List *notes)
{
    hookup_cut(hookup);
    return gateway_finish(&hookup->gateway, notes);
}

void hookup_done(Hookup *hookup)
{
    hookup_cut(hookup);
    gateway_done(&hookup->gateway);
    enrolment_done(&hookup->enrolment);
    ticket_done(&hookup->ticket);
    *hookup = HOOKUP_NONE;
}
