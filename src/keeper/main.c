/* cordon-broker. It is started by a supervisor, on standard input, and forks into keeper and
 * broker. With the broker service the two are apart: it forks into keeper and envoy on the server,
 * and is the broker alone in the service. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/process.h"
#include "broker/serve.h"
#include "keeper/envoy.h"
#include "keeper/hashing.h"
#include "keeper/keeper.h"
#include "network/tally.h"
#include "secrets/value.h"

/* Returns what the program is briefed as. */
static int receive_briefing(Channel *supervisor, Commission *commission, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    if (link_expect(supervisor, LINK_BRIEFING, &frame, error) < 0) {
        return -1;
    }
    if (frame.value != LINK_VERSION) {
        return fail(error,
                    "cordon and " BROKER_PROGRAM " come from different versions; install again");
    }
    if (briefing_decode(&commission->briefing, &frame.payload, error) < 0 ||
        rulebook_read(&commission->briefing.rulebook, &commission->policy, error) < 0) {
        return -1;
    }
    return (int)frame.stream;
}

static int receive_listeners(Channel *supervisor, Commission *commission, Error *error)
{
    size_t count = commission->policy.network.publish.count;
    AUTO_FRAME Frame frame = {0};
    if (link_expect(supervisor, LINK_LISTENERS, &frame, error) < 0) {
        return -1;
    }
    if (frame.fd_count != (count > 0 ? 3 : 2)) {
        return fail(error, "the broker was not given its listeners");
    }
    commission->listeners = (Listeners){take_fd(&frame.fds[0]), take_fd(&frame.fds[1])};
    commission->port_service = count > 0 ? take_fd(&frame.fds[2]) : -1;

    while (commission->published_count < count) {
        AUTO_FRAME Frame published = {0};
        if (link_expect(supervisor, LINK_PUBLISHED, &published, error) < 0 ||
            published.fd_count != 1) {
            return fail(error, "the broker was not given its published ports");
        }
        APPEND(commission->published, commission->published_count, take_fd(&published.fds[0]));
    }
    return 0;
}

/* As fork. Each of the two gets its end of their link. */
static pid_t fork_linked(Channel *link, Error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return fail_errno(error, "cannot make the broker's link");
    }
    pid_t pid = fork();
    if (pid == 0) {
        dup2(STDOUT_FILENO, STDIN_FILENO);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    *link = (Channel){.socket = ends[pid == 0], .largest_payload = LINK_LARGEST};
    close_fd(&ends[pid != 0]);
    return pid < 0 ? fail_errno(error, "cannot start the broker") : pid;
}

/* The broker is forked before the values, the caller's variables or the database are here. */
static pid_t start_broker(Channel *supervisor, Commission *commission, Channel *link, Error *error)
{
    pid_t pid =
        receive_listeners(supervisor, commission, error) < 0 ? -1 : fork_linked(link, error);
    if (pid == 0) {
        commission->keeper = link->socket;
        broker_serve(commission);
    }
    if (pid < 0) {
        return -1;
    }

    close_fd(&commission->listeners.connections);
    close_fd(&commission->listeners.questions);
    close_fd(&commission->port_service);
    for (size_t i = 0; i < commission->published_count; i++) {
        close_fd(&commission->published[i]);
    }
    return pid;
}

static pid_t start_envoy(Channel *supervisor, Commission *commission, Channel *link, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    if (link_expect(supervisor, LINK_DEPUTY, &frame, error) < 0 || frame.fd_count != 1) {
        return fail(error, "the keeper was not given its line to the deputy");
    }
    pid_t pid = fork_linked(link, error);
    if (pid == 0) {
        envoy_serve(&(EnvoyOrder){
            .briefing = &commission->briefing,
            .network = &commission->policy.network,
            .keeper = link->socket,
            .deputy = frame.fds[0],
            .is_resumed = frame.stream != 0,
        });
    }
    return pid;
}

/* It returns only if it fails. */
static int serve_without_keeper(Channel *attendant, Commission *commission, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    if (receive_listeners(attendant, commission, error) < 0 ||
        link_expect(attendant, LINK_AUTHORITY, &frame, error) < 0) {
        return -1;
    }
    commission->keeper = attendant->socket;
    commission->needs_permit = true;
    commission->authority = frame.payload;
    broker_serve(commission);
}

static int receive_holdings(Channel *supervisor, Holdings *holdings, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    int result = link_expect(supervisor, LINK_HOLDINGS, &frame, error);
    if (result == 0) {
        result = holdings_decode(holdings, &frame.payload, error);
    }
    value_done(&frame.payload);
    return result;
}

static int receive_herald(Keeper *keeper, Policy *policy, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    if (link_expect(keeper->supervisor, LINK_HERALD, &frame, error) < 0) {
        return -1;
    }
    return mediation_prepare(&keeper->mediation, policy, &frame.payload, error);
}

static int run(Channel *supervisor, json_t *tally, Error *error)
{
    static Commission commission;
    Keeper keeper = {0};
    if (prctl(PR_SET_DUMPABLE, 0) < 0) {
        return fail_errno(error, "cannot keep the secrets out of a core dump");
    }
    int role = receive_briefing(supervisor, &commission, error);
    if (role < 0 || role == BRIEFED_WITHOUT_KEEPER) {
        return role < 0 ? -1 : serve_without_keeper(supervisor, &commission, error);
    }
    bool has_envoy = role == BRIEFED_WITH_ENVOY;
    pid_t broker =
        (has_envoy ? start_envoy : start_broker)(supervisor, &commission, &keeper.broker, error);
    if (broker < 0) {
        return -1;
    }

    const Briefing *briefing = &commission.briefing;
    Caller caller = {briefing->identity, briefing->user, briefing->agent, briefing->task};
    AUTO_STATE State state = {0};
    keeper.supervisor = supervisor;
    keeper.ledger = (Ledger){
        .state = &state,
        .caller = &caller,
        .sandbox = &briefing->sandbox,
        .tally = tally,
        .bulk_digest = digest_by_openssl,
    };
    keeper.custody = (Custody){
        .state = &state,
        .network = &commission.policy.network,
        .broker = keeper.broker.socket,
        .holdings = {.caller = &caller, .sandbox = &briefing->sandbox, .are_vouchers = has_envoy},
    };
    keeper.mediation = (Mediation){
        .caller = &caller,
        .broker = keeper.broker.socket,
        .lobby = {.state = &state, .policy = &commission.policy, .sandbox = briefing->sandbox},
    };
    keeper.tracker = (Tracker){
        .state = &state,
        .sandbox = &briefing->sandbox,
        .broker = keeper.broker.socket,
        .gives_vouchers = has_envoy,
    };
    keeper.spending =
        (Spending){.state = &state, .briefing = briefing, .network = &commission.policy.network};
    keeper.bell = (Bell){&state, &briefing->sandbox, keeper.broker.socket, -1, -1};

    int result = -1;
    if (receive_holdings(supervisor, &keeper.custody.holdings, error) == 0 &&
        receive_herald(&keeper, &commission.policy, error) == 0 && state_open(&state, error) == 0) {
        result = keeper_serve(&keeper, error);
        custody_done(&keeper.custody);
        tracker_done(&keeper.tracker);
    }
    kill(broker, SIGKILL);
    process_wait(broker);
    bell_done(&keeper.bell);
    return result;
}

int main(void)
{
    ignore_write_signals();

    Channel supervisor = {.socket = STDIN_FILENO, .largest_payload = LINK_LARGEST};
    int family = AF_UNSPEC;
    if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family}) < 0) {
        fputs(BROKER_PROGRAM " is started by cordon, for one sandbox\n", stderr);
        return EXIT_FAILURE;
    }

    /* Whatever the caller left open, such as the pipe that a script waits on. */
    close_all_but((const int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, 3);

    AUTO_JSON json_t *report = tally_new();
    Error error;
    if (run(&supervisor, report, &error) < 0) {
        json_object_set_new(report, "problem", json_from_text(error.message));
    }
    AUTO_FREE char *line = json_to_line(report);
    Buffer payload = {.data = line, .size = strlen(line)};
    return link_send(supervisor.socket, LINK_REPORT, 0, &payload, &error) < 0 ? EXIT_FAILURE
                                                                              : EXIT_SUCCESS;
}
