/*
 * cordon-uplink NAME. On a worker, a gateway starts it in the place of a keeper, on standard input.
 * It has no rules to enforce and no secrets: it carries the sandbox's network to the broker.
 *
 *   tether.c      the ticket, the dialler and the trunk
 *   forwarder.c   connections and lookups, on their way out
 *   gazetteer.c   the name server
 *   callout.c     hosts in the worker's own network
 */
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/capabilities.h"
#include "base/process.h"
#include "base/ruleset.h"
#include "isolation/namespace/landlock.h"
#include "network/protocol.h"
#include "network/tally.h"
#include "uplink/programs/callout.h"
#include "uplink/programs/forwarder.h"

/* Once the sandbox has ended, for what it sent last. */
#define FINISH_PATIENCE (5 * SECOND)

enum { MOST_CALLOUTS = 128, CALLOUT_SECONDS = 40 };

typedef struct {
    Channel supervisor;
    State state;
    Policy rules;
    Tether tether;
    Gazetteer gazetteer;
    Forwarder forwarder;
    pid_t callouts[MOST_CALLOUTS]; /* 0 where there is none */
    Nanoseconds deadline;          /* 0 until the sandbox has ended */
} Uplink;

static void reap_callouts(Uplink *uplink)
{
    for (size_t i = 0; i < MOST_CALLOUTS; i++) {
        if (uplink->callouts[i] > 0 && waitpid(uplink->callouts[i], NULL, WNOHANG) != 0) {
            uplink->callouts[i] = 0;
        }
    }
}

static pid_t start_callout(Uplink *uplink, int socket)
{
    pid_t pid = process_fork_dependent();
    if (pid == 0) {
        close_all_but((const int[]){STDOUT_FILENO, STDERR_FILENO, socket}, 3);
        alarm(CALLOUT_SECONDS);
        callout_run(&uplink->rules, socket);
        _exit(EXIT_SUCCESS);
    }
    return pid;
}

static void on_dialback(void *context, int socket)
{
    Uplink *uplink = context;
    AUTO_CLOSE int channel = socket;
    reap_callouts(uplink);
    size_t place = 0;
    while (place < MOST_CALLOUTS && uplink->callouts[place] != 0) {
        place++;
    }
    pid_t pid = place < MOST_CALLOUTS ? start_callout(uplink, channel) : -1;
    if (pid < 0) {
        callout_decline(channel, MISHAP_BUSY);
    } else {
        uplink->callouts[place] = pid;
    }
}

static void send_tally(const Uplink *uplink, LinkMessage type)
{
    json_t *tally = uplink->forwarder.tally;
    AUTO_FREE char *line = json_to_line(tally);
    Buffer payload = {.data = line, .size = strlen(line)};
    Error ignored;
    link_send(uplink->supervisor.socket, type, 0, &payload, &ignored);
    json_object_update_new(tally, tally_new());
}

static void on_supervisor(void *context, short events)
{
    (void)events;
    Uplink *uplink = context;
    AUTO_FRAME Frame frame = {0};
    Error ignored;
    ChannelEvent event = channel_receive(&uplink->supervisor, &frame, &ignored);
    if (event == CHANNEL_FRAME && frame.type == LINK_TALLY) {
        send_tally(uplink, LINK_TALLY);
    } else if (event != CHANNEL_WAITING) {
        uplink->forwarder.is_finishing = true;
        uplink->deadline = clock_steady() + FINISH_PATIENCE;
    }
}

static bool is_over(const Uplink *uplink)
{
    return uplink->deadline != 0 && (uplink->forwarder.is_finished || !uplink->tether.is_dialling ||
                                     clock_steady() >= uplink->deadline);
}

static int serve(Uplink *uplink, Error *error)
{
    CLEANUP(turn_done) Turn turn = {0};
    while (!is_over(uplink)) {
        reap_callouts(uplink);
        gazetteer_watch(&uplink->gazetteer, &turn);
        forwarder_watch(&uplink->forwarder, &turn);
        turn_watch(&turn, uplink->deadline ? -1 : uplink->supervisor.socket, POLLIN, on_supervisor,
                   uplink);
        turn_end_by(&turn, uplink->deadline);
        if (tether_watch(&uplink->tether, &turn, error) < 0 || turn_take(&turn, error) < 0) {
            return -1;
        }
    }
    return 0;
}

static int receive_listeners(Uplink *uplink, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    if (link_expect(&uplink->supervisor, LINK_LISTENERS, &frame, error) < 0) {
        return -1;
    }
    if (frame.value != LINK_VERSION || frame.fd_count != 2) {
        return fail(error,
                    "cordon and " UPLINK_PROGRAM " come from different versions; install again");
    }
    uplink->forwarder.connections = take_fd(&frame.fds[0]);
    uplink->gazetteer.socket = take_fd(&frame.fds[1]);
    return 0;
}

/*
 * The uplink parses DNS questions from the sandbox, so it and its children give up what they can.
 * As root it keeps the right to read any file, since the dialler's program may lie in a user's
 * home. It can open only /dev/null for writing, which a child gets for its unused streams.
 */
static int confine(Error *error)
{
    if (capabilities_hold_only(1U << CAP_DAC_READ_SEARCH) < 0 && capabilities_drop_all() < 0) {
        return fail_errno(error, "cannot drop the uplink's capabilities");
    }
    int abi = landlock_abi();
    if (abi == 0) {
        return 0;
    }
    uint64_t writing = ACCESS_WRITE_TREE & ~(uint64_t)(ACCESS_REFER | ACCESS_TRUNCATE);
    AUTO_CLOSE int ruleset = ruleset_create((Ruleset){
        .files = writing | (abi >= ABI_TRUNCATE ? ACCESS_TRUNCATE : 0),
        .scopes = abi >= ABI_SCOPES ? SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS : 0,
    });
    AUTO_CLOSE int null = open("/dev/null", O_PATH | O_CLOEXEC);
    if (ruleset < 0 || ruleset_allow(ruleset, null, LANDLOCK_ACCESS_FS_WRITE_FILE) < 0 ||
        ruleset_enforce(ruleset) < 0) {
        return fail_errno(error, "cannot confine the uplink");
    }
    return 0;
}

static int run(Uplink *uplink, const char *name, Error *error)
{
    /* A connection takes a descriptor. */
    raise_file_limit();

    TrunkSettings settings = {.is_dialler = true, .on_channel = on_dialback, .context = uplink};
    uplink->tether = (Tether){&uplink->state, name, trunk_new(&settings), .dialler = DIALLER_NONE};
    if (receive_listeners(uplink, error) < 0 || state_open(&uplink->state, error) < 0 ||
        confine(error) < 0 || tether_start(&uplink->tether, error) < 0 ||
        ticket_read_rules(&uplink->tether.ticket, &uplink->rules, error) < 0) {
        return -1;
    }
    return serve(uplink, error);
}

int main(int count, char **arguments)
{
    ignore_write_signals();

    if (count != 2) {
        fputs(UPLINK_PROGRAM " is started by cordon, for one sandbox on a worker\n", stderr);
        return EXIT_FAILURE;
    }
    close_all_but((const int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, 3);
    prctl(PR_SET_DUMPABLE, 0);

    static Uplink uplink = {.supervisor = {.socket = STDIN_FILENO}};
    uplink.forwarder = (Forwarder){
        .tether = &uplink.tether,
        .rules = &uplink.rules.network,
        .gazetteer = &uplink.gazetteer,
        .tally = tally_new(),
        .inlet = {.socket = -1},
    };
    Error error;
    int result = run(&uplink, arguments[1], &error);
    if (result < 0) {
        json_object_set_new(uplink.forwarder.tally, "problem", json_from_text(error.message));
    }
    tether_done(&uplink.tether);
    send_tally(&uplink, LINK_REPORT);
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
