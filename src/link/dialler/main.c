/* cordon-dialler. Its owner is on standard input: see link/dialling.h. */
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/capabilities.h"
#include "base/escape.h"
#include "base/process.h"
#include "base/ruleset.h"
#include "base/text.h"
#include "isolation/namespace/landlock.h"
#include "link/dialler/handshake.h"
#include "link/dialling.h"
#include "link/pump.h"
#include "link/upgrade.h"

#define FIRST_PAUSE (100 * MILLISECOND)
#define LONGEST_PAUSE (15 * SECOND)

/* Only a connection that lasts this long makes the pauses short again. */
#define PROVING_TIME (10 * SECOND)

/* Renewals must not pile up while one connection lasts. */
#define OWNER_INTERVAL MINUTE

typedef struct {
    Channel owner;
    bool is_owner_gone;
    Frame first; /* which the order lies in, but for a renewed credential */
    DialOrder order;
    char *renewed;
    Endpoint endpoint;
    Handshake handshake;
    FarConnection connection;
    Nanoseconds pause;
    char *last_told;
} Errands;

static void errands_done(Errands *errands)
{
    channel_done(&errands->owner);
    frame_done(&errands->first);
    free(errands->renewed);
    endpoint_done(&errands->endpoint);
    free(errands->last_told);
}

/* It reads certificates and a resolver's files. Where there is Landlock, it can write and run none.
 */
static int confine(Error *error)
{
    if (capabilities_drop_all() < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0) {
        return fail_errno(error, "cannot confine " DIALLER_PROGRAM);
    }
    uint64_t writing = ACCESS_WRITE_TREE & ~(uint64_t)(ACCESS_REFER | ACCESS_TRUNCATE);
    writing |= landlock_abi() >= ABI_TRUNCATE ? ACCESS_TRUNCATE : 0;
    AUTO_CLOSE int ruleset =
        ruleset_create((Ruleset){.files = writing | LANDLOCK_ACCESS_FS_EXECUTE});
    return ruleset >= 0 && ruleset_enforce(ruleset) < 0
               ? fail_errno(error, "cannot confine " DIALLER_PROGRAM)
               : 0;
}

static int check_order(const DialOrder *order, Error *error)
{
    for (const char *next = order->credential; *next; next++) {
        if (*next <= ' ' || *next > '~') {
            return fail(error, "the key has a space, or a character that no key has");
        }
    }
    if (order->greeting && strlen(order->greeting) > UPGRADE_LARGEST_GREETING) {
        return fail(error, "the greeting has more than %d bytes", UPGRADE_LARGEST_GREETING);
    }
    return 0;
}

static bool take_order(Errands *errands)
{
    Error ignored;
    if (channel_await(&errands->owner, &errands->first, &ignored) != CHANNEL_FRAME) {
        return false;
    }
    Reader reader = reader_over(errands->first.payload.data, errands->first.payload.size);
    DialOrder *order = &errands->order;
    order->url = reader_optional(&reader);
    order->credential = reader_optional(&reader);
    order->authorities = reader_optional(&reader);
    order->pin = reader_optional(&reader);
    order->greeting = reader_optional(&reader);
    errands->handshake = (Handshake){.order = order, .endpoint = &errands->endpoint};
    return errands->first.type == DIALLING_ORDER && order->url && order->credential;
}

/* Returns whether the owner is still there. */
static bool heed_owner(void *context)
{
    Errands *errands = context;
    for (ChannelEvent event = CHANNEL_FRAME; event == CHANNEL_FRAME;) {
        Error ignored;
        AUTO_FRAME Frame frame = {0};
        event = channel_receive(&errands->owner, &frame, &ignored);
        errands->is_owner_gone = event == CHANNEL_CLOSED || event == CHANNEL_FAILED;
        if (event == CHANNEL_FRAME && frame.type == DIALLING_RENEW) {
            text_replace(&errands->renewed, buffer_text(&frame.payload));
            errands->order.credential = errands->renewed;
        }
    }
    return !errands->is_owner_gone;
}

static void tell(Errands *errands, DiallingMessage type, const Error *reason)
{
    if (type == DIALLING_TROUBLED && text_equals(errands->last_told ?: "", reason->message)) {
        return;
    }
    text_replace(&errands->last_told, reason->message);

    Error ignored;
    AUTO_FREE char *text = escape_text(reason->message);
    AUTO_FRAME Frame frame = {.type = type, .value = (uint32_t)reason->number};
    buffer_add(&frame.payload, text, MIN(strlen(text), ERROR_MESSAGE_SIZE));
    channel_send(errands->owner.socket, &frame, &ignored);
}

static ssize_t receive_some(void *context, char *bytes, size_t room)
{
    Errands *errands = context;
    Queue *surplus = &errands->handshake.surplus;
    size_t size = MIN(room, queue_size(surplus));
    if (size == 0) {
        return far_receive(&errands->connection, bytes, room);
    }
    memcpy(bytes, queue_front(surplus), size);
    queue_drop(surplus, size);
    return (ssize_t)size;
}

static ssize_t send_some(void *context, const char *bytes, size_t size)
{
    return far_send(&((Errands *)context)->connection, bytes, size);
}

/* Returns the pump's end of the socket. */
static int hand_over(const Errands *errands, Error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return fail_errno(error, "cannot make a socket for the link");
    }
    AUTO_CLOSE int local = ends[0];
    AUTO_FRAME Frame frame = {.type = DIALLING_CONNECTED, .fds = {ends[1]}, .fd_count = 1};
    return channel_send(errands->owner.socket, &frame, error) < 0 ? -1 : take_fd(&local);
}

static void carry(Errands *errands, Error *reason)
{
    AUTO_CLOSE int local = hand_over(errands, reason);
    if (local < 0) {
        return;
    }
    Pump pump = {
        .is_client = true,
        .remote = errands->connection.socket,
        .receive = receive_some,
        .send = send_some,
        .connection = errands,
        .may_go_on = heed_owner,
        .context = errands,
        .interval = OWNER_INTERVAL,
    };
    Nanoseconds began = clock_steady();
    pump_run(&pump, local, reason);
    error_prefix(reason, "the link to %s is down", errands->endpoint.authority);
    if (clock_steady() - began >= PROVING_TIME) {
        errands->pause = FIRST_PAUSE;
        text_replace(&errands->last_told, "");
    }
}

/* It returns once there is no connection, with the reason. */
static Attempt dial(Errands *errands, Error *reason)
{
    if (check_order(&errands->order, reason) < 0) {
        return ATTEMPT_REFUSED;
    }
    errands->handshake.delay = 0;
    errands->connection = (FarConnection){0};
    Attempt attempt =
        far_connect(&errands->connection, &errands->order, &errands->endpoint, reason);

    /* A captive portal passes, and has not been sent the key. A new pin needs a new dialler. */
    if (attempt == ATTEMPT_REFUSED && errands->handshake.was_accepted && !errands->order.pin) {
        attempt = ATTEMPT_FAILED;
    }
    if (attempt == ATTEMPT_MADE) {
        attempt = handshake_make(&errands->handshake, &errands->connection, reason);
    }
    if (attempt == ATTEMPT_MADE) {
        carry(errands, reason);
    }
    far_done(&errands->connection);
    queue_done(&errands->handshake.surplus);
    return attempt;
}

/* By chance, so that all who lost one server do not come back at one moment. */
static void rest(Errands *errands)
{
    uint32_t half = (uint32_t)(errands->pause / 2 / MICROSECOND);
    Nanoseconds pause = (half + (Nanoseconds)randombytes_uniform(half)) * MICROSECOND;
    Nanoseconds end = clock_steady() + errands->handshake.delay + pause;
    errands->pause = MIN(2 * errands->pause, LONGEST_PAUSE);
    for (Nanoseconds now = clock_steady(); heed_owner(errands) && now < end; now = clock_steady()) {
        wait_readable(errands->owner.socket, end - now);
    }
}

int main(void)
{
    CLEANUP(errands_done)
    Errands errands = {
        .owner = {.socket = STDIN_FILENO, .largest_payload = DIALLING_LARGEST},
        .pause = FIRST_PAUSE,
    };
    ignore_write_signals();
    close_all_but((const int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, 3);
    if (!take_order(&errands)) {
        fputs(DIALLER_PROGRAM " is started by cordon, for one link\n", stderr);
        return EXIT_FAILURE;
    }

    Error reason;
    if (confine(&reason) == 0 &&
        endpoint_parse(&errands.endpoint, errands.order.url, &reason) == 0) {
        while (heed_owner(&errands) && dial(&errands, &reason) != ATTEMPT_REFUSED) {
            tell(&errands, DIALLING_TROUBLED, &reason);
            rest(&errands);
        }
    }
    if (!errands.is_owner_gone) {
        tell(&errands, DIALLING_REFUSED, &reason);
    }
    return errands.is_owner_gone ? EXIT_SUCCESS : EXIT_FAILURE;
}
