/*
 * A visitor sends its token's digest, and is answered with the time that the token has left, in
 * eight bytes: 0 is a refusal. After any other answer its connection goes to the program.
 */
#include "uplink/inlet.h"

#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/process.h"
#include "channel/messages.h"
#include "channel/passing.h"
#include "uplink/token.h"

/* A visitor is a process of the server, which sends as soon as it has connected. */
#define VISITOR_PATIENCE (200 * MILLISECOND)
#define KNOCK_PATIENCE (10 * SECOND)

/* So that a worker cannot have the program started over and over. */
#define RESTART_PAUSE SECOND

enum { SOCKET_FLAGS = SOCK_CLOEXEC | SOCK_NONBLOCK };

/* It leads through /proc, since the directory's own path may be too long for a socket. */
static struct sockaddr_un door_address(int directory, const SandboxId *sandbox)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", fd_path(directory).text,
             sandbox->text);
    return address;
}

/* A socket that is about to listen looks abandoned, so a sweep must not come in between. */
static int lock_directory(int directory, int operation)
{
    AUTO_CLOSE int lock = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return lock < 0 || TEMP_FAILURE_RETRY(flock(lock, operation)) < 0 ? -1 : take_fd(&lock);
}

static int make_feed(int *ours, int *brokers)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCKET_FLAGS, 0, ends) < 0) {
        return -1;
    }
    *ours = ends[0];
    *brokers = ends[1];
    return 0;
}

int inlet_open(Inlet *inlet, int directory, const SandboxId *sandbox, Listeners *listeners,
               Error *error)
{
    AUTO_CLOSE int lock = lock_directory(directory, LOCK_SH);
    inlet->sandbox = *sandbox;
    inlet->directory = fcntl(directory, F_DUPFD_CLOEXEC, 0);
    inlet->door = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    struct sockaddr_un address = door_address(directory, sandbox);
    unlinkat(directory, sandbox->text, 0);

    AUTO_CLOSE int connections = -1;
    AUTO_CLOSE int questions = -1;
    if (lock < 0 || inlet->directory < 0 || inlet->door < 0 ||
        bind(inlet->door, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(inlet->door, SOMAXCONN) < 0 ||
        make_feed(&inlet->feeds.connections, &connections) < 0 ||
        make_feed(&inlet->feeds.questions, &questions) < 0) {
        return fail_errno(error, "cannot listen for the sandbox's uplink");
    }
    limit_fds_in_flight(inlet->feeds.connections);
    *listeners = (Listeners){take_fd(&connections), take_fd(&questions)};
    return 0;
}

void inlet_admit(Inlet *inlet, const Digest *digest, Nanoseconds life)
{
    inlet->passes[inlet->pass_count++ % INLET_MOST_PASSES] = (Pass){*digest, clock_steady() + life};
}

static Nanoseconds find_life(const Inlet *inlet, const Digest *shown)
{
    Nanoseconds now = clock_steady();
    for (size_t i = 0; i < INLET_MOST_PASSES; i++) {
        const Pass *pass = &inlet->passes[i];
        if (pass->lapses > now && sodium_memcmp(&pass->digest, shown, sizeof *shown) == 0) {
            return pass->lapses - now;
        }
    }
    return 0;
}

static void end_program(Inlet *inlet)
{
    close_fd(&inlet->control);
    if (inlet->pid > 0) {
        kill(inlet->pid, SIGKILL);
        process_wait(inlet->pid);
    }
    inlet->pid = 0;
}

/* It is executed with no variables, so that it has nothing of its holder's, who has the secrets. */
static int start_program(Inlet *inlet, Error *error)
{
    Helper helper = {
        .arguments = (const char *const[]){INLET_PROGRAM, NULL},
        .output = -1,
        .errors = -1,
        .is_detached = true,
    };
    Frame feeds = {
        .type = MESSAGE_DESCRIPTORS,
        .fds = {inlet->feeds.connections, inlet->feeds.questions},
        .fd_count = 2,
    };
    inlet->started = clock_steady();
    inlet->pid = helper_start_linked(&helper, &inlet->control, error);
    if (inlet->pid < 0) {
        return -1;
    }

    /* A program that has stopped reading must not hold up its holder. */
    fcntl(inlet->control, F_SETFL, O_NONBLOCK);
    if (channel_send(inlet->control, &feeds, error) < 0) {
        end_program(inlet);
        return -1;
    }
    return 0;
}

static bool ensure_program(Inlet *inlet)
{
    Error ignored;
    bool is_resting = inlet->started != 0 && clock_steady() < inlet->started + RESTART_PAUSE;
    return inlet->pid > 0 || (!is_resting && start_program(inlet, &ignored) == 0);
}

/* It takes the place of the last one. */
static bool pass_pump(const Inlet *inlet, int socket)
{
    Frame pump = {.type = MESSAGE_DESCRIPTORS, .fds = {socket}, .fd_count = 1};
    Error ignored;
    return channel_send(inlet->control, &pump, &ignored) == 0;
}

void inlet_suspend(Inlet *inlet)
{
    memset(inlet->passes, 0, sizeof inlet->passes);

    /* To the trunk, a pump that has gone already is a connection that has dropped. */
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0, ends);
    close_fd(&ends[1]);
    if (ends[0] < 0 || !pass_pump(inlet, ends[0])) {
        end_program(inlet);
    }
    close_fd(&ends[0]);
}

static void on_visitor(void *context, short events)
{
    (void)events;
    Inlet *inlet = context;
    AUTO_CLOSE int visitor = accept4(inlet->door, NULL, NULL, SOCKET_FLAGS);
    Digest shown;
    if (visitor < 0 || !wait_readable(visitor, VISITOR_PATIENCE) ||
        recv(visitor, &shown, sizeof shown, 0) != sizeof shown) {
        return;
    }

    Nanoseconds life = find_life(inlet, &shown);
    if (life > 0 && !ensure_program(inlet)) {
        return;
    }
    if (send(visitor, &life, sizeof life, MSG_NOSIGNAL) == sizeof life && life > 0) {
        pass_pump(inlet, visitor);
    }
}

/* It has nothing to say, so this is its end. */
static void on_program(void *context, short events)
{
    (void)events;
    end_program(context);
}

void inlet_watch(Inlet *inlet, Turn *turn)
{
    turn_watch(turn, inlet->control, POLLIN, on_program, inlet);
    turn_watch(turn, inlet->door, POLLIN, on_visitor, inlet);
}

void inlet_done(Inlet *inlet)
{
    if (inlet->door >= 0) {
        unlinkat(inlet->directory, inlet->sandbox.text, 0);
    }
    close_fd(&inlet->door);
    close_fd(&inlet->directory);
    end_program(inlet);
    close_fd(&inlet->feeds.connections);
    close_fd(&inlet->feeds.questions);
    *inlet = INLET_NONE;
}

static bool is_abandoned(int directory, const SandboxId *sandbox)
{
    struct sockaddr_un address = door_address(directory, sandbox);
    AUTO_CLOSE int door = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    return connect(door, (struct sockaddr *)&address, sizeof address) < 0 && errno == ECONNREFUSED;
}

void inlets_sweep(const State *state)
{
    AUTO_CLOSE int directory = open_exactly(state->directory, STATE_INLETS, O_PATH | O_DIRECTORY);
    AUTO_CLOSE int lock = lock_directory(directory, LOCK_EX | LOCK_NB);
    AUTO_LIST List names = {0};
    if (lock < 0 || list_directory(state->directory, STATE_INLETS, &names) < 0) {
        return;
    }
    for (size_t i = 0; i < names.count; i++) {
        SandboxId sandbox;
        if (sandbox_id_parse(names.items[i], &sandbox) && is_abandoned(directory, &sandbox)) {
            unlinkat(directory, sandbox.text, 0);
        }
    }
}

int inlet_knock(int directory, const char *token, Nanoseconds *lapses, Error *error)
{
    UplinkClaim claim;
    if (directory < 0 || !uplink_token_read(token, &claim)) {
        return uplink_token_refuse(error);
    }
    struct sockaddr_un address = door_address(directory, &claim.sandbox);
    AUTO_CLOSE int door = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    int result = connect(door, (struct sockaddr *)&address, sizeof address);
    if (result < 0 && (errno == ENOENT || errno == ECONNREFUSED)) {
        return uplink_token_refuse(error);
    }

    Digest digest = digest_of(token, strlen(token));
    Nanoseconds life = 0;
    if (result < 0 || send(door, &digest, sizeof digest, MSG_NOSIGNAL) != sizeof digest ||
        !wait_readable(door, KNOCK_PATIENCE) || recv(door, &life, sizeof life, 0) != sizeof life) {
        return fail(error, "the sandbox's broker cannot take its uplink just now");
    }
    if (life <= 0) {
        return uplink_token_refuse(error);
    }
    *lapses = clock_steady() + life;
    return take_fd(&door);
}
