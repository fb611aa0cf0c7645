#include "network/induction.h"

#include "approvals/herald.h"
#include "base/process.h"
#include "network/protocol.h"
#include "plan/environment.h"
#include "secrets/value.h"

/*
 * A keeper gets none of the caller's variables: one of them may be a secret that is not this
 * sandbox's. An uplink needs the worker's, which say how to reach the server.
 */
static List choose_variables(const Gateway *gateway)
{
    List variables = {0};
    for (char **entry = environ; gateway_has_uplink(gateway) && *entry; entry++) {
        list_add(&variables, *entry);
    }
    environment_set(&variables, "CORDON_HOME", gateway->state->path);
    return variables;
}

int induction_start(Gateway *gateway, Error *error)
{
    const char *program = gateway_has_uplink(gateway) ? UPLINK_PROGRAM : BROKER_PROGRAM;
    AUTO_LIST List variables = choose_variables(gateway);
    Helper keeper = {
        .arguments = (const char *const[]){program, gateway->name, NULL},
        .environment = (const char *const *)variables.items,
        .output = -1,
        .errors = -1,
        .is_detached = true,
    };
    int link = -1;
    pid_t pid = helper_start_linked(&keeper, &link, error);
    if (pid < 0) {
        return -1;
    }
    gateway->link = (Channel){.socket = link, .largest_payload = LINK_LARGEST};
    gateway->keeper = pid;
    return 0;
}

static int send_briefing(Gateway *gateway, Error *error)
{
    Briefing *briefing = &gateway->briefing;
    if (!briefing->rulebook.texts[RANK_POLICY]) {
        rulebook_write(&briefing->rulebook, &gateway->policy->network);
    }
    for (size_t i = 0; i < gateway->holdings.count; i++) {
        list_add(&briefing->placeholders, gateway->holdings.items[i].placeholder);
        if (gateway->holdings.items[i].command) {
            list_add(&briefing->renewable, gateway->policy->network.secrets[i].name);
        }
    }

    AUTO_BUFFER Buffer payload = {0};
    briefing_encode(briefing, &payload);
    size_t role = gateway->holdings.are_vouchers ? BRIEFED_WITH_ENVOY : BRIEFED_AS_BOTH;
    return link_send(gateway->link.socket, LINK_BRIEFING, role, &payload, error);
}

static int send_herald(const Gateway *gateway, Error *error)
{
    AUTO_FREE char *line = gateway->herald ? json_to_line(gateway->herald) : NULL;
    AUTO_LIST List environment = {0};
    for (char **entry = environ; herald_speaks(gateway->herald) && *entry; entry++) {
        list_add(&environment, *entry);
    }
    AUTO_BUFFER Buffer payload = {0};
    buffer_add_optional(&payload, line);
    buffer_add_list(&payload, &environment);
    return link_send(gateway->link.socket, LINK_HERALD, 0, &payload, error);
}

static int send_holdings(const Gateway *gateway, Error *error)
{
    AUTO_VALUE Buffer payload = {0};
    holdings_encode(&gateway->holdings, &payload);
    if (link_send(gateway->link.socket, LINK_HOLDINGS, 0, &payload, error) < 0) {
        return -1;
    }
    return send_herald(gateway, error);
}

int induction_hand_over(Gateway *gateway, Error *error)
{
    int socket = gateway->link.socket;
    Frame listeners = {
        .type = LINK_LISTENERS,
        .fds = {gateway->listeners.connections, gateway->listeners.questions,
                gateway->port_service},
        .fd_count = gateway->port_service < 0 ? 2 : 3,
    };
    if (gateway_has_uplink(gateway)) {
        listeners.value = LINK_VERSION;
        return channel_send(socket, &listeners, error);
    }
    if (send_briefing(gateway, error) < 0 || channel_send(socket, &listeners, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < gateway->published_count; i++) {
        Frame published = {.type = LINK_PUBLISHED, .fds = {gateway->published[i]}, .fd_count = 1};
        if (channel_send(socket, &published, error) < 0) {
            return -1;
        }
    }
    return send_holdings(gateway, error);
}

int gateway_enrol(Gateway *gateway, bool is_resumed, Error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return fail_errno(error, "cannot make a line to the broker service");
    }
    AUTO_CLOSE int line = ends[0];
    AUTO_FRAME Frame frame = {
        .type = LINK_DEPUTY, .stream = is_resumed, .fds = {ends[1]}, .fd_count = 1};
    if (induction_start(gateway, error) < 0 || send_briefing(gateway, error) < 0 ||
        channel_send(gateway->link.socket, &frame, error) < 0 ||
        send_holdings(gateway, error) < 0) {
        return fail_within(error, "cannot start the keeper");
    }
    return take_fd(&line);
}
