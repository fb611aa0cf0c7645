#include "leases/tending.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/process.h"
#include "base/text.h"
#include "http/queue.h"

/* How long an end that nobody heard is kept for a latecomer. */
#define LINGER (30 * SECOND)

enum { MOST_PEERS = 64, READ_SIZE = 64 * 1024, PEER_FULL = 256 * 1024, MOST_LAST_READS = 32 };
enum { WATCH_CONTACT, WATCH_OUTPUT, WATCH_ERRORS, WATCH_INPUT, WATCH_LISTENER, WATCH_PEERS };

typedef struct {
    Channel channel; /* its socket is -1 once it is to be dropped */
    Queue output;
    bool listens;
    bool awaits_input; /* to be taken by the command */
} Peer;

typedef struct {
    Charge charge;
    char *name;
    Peer peers[MOST_PEERS];
    size_t peer_count;
    Queue input;
    Nanoseconds deadline; /* steady time; or 0 */
    int signal;           /* the last that it was sent */
    int status;           /* -1 until the command has exited */
    Buffer remarks;       /* Cordon's own, which follow the command's output */
    bool has_ended;
    Nanoseconds leaves; /* steady time; 0 until then */
} Tender;

static void flush_peer(Peer *peer)
{
    ssize_t size = send(peer->channel.socket, queue_front(&peer->output), queue_size(&peer->output),
                        MSG_NOSIGNAL | MSG_DONTWAIT);
    if (size >= 0) {
        queue_drop(&peer->output, (size_t)size);
    } else if (errno != EAGAIN) {
        close_fd(&peer->channel.socket);
    }
}

static void tell_frame(Peer *peer, const Frame *frame)
{
    AUTO_BUFFER Buffer encoded = {0};
    frame_encode(frame, &encoded);
    queue_add(&peer->output, encoded.data, encoded.size);
    flush_peer(peer);
}

static void tell(Peer *peer, uint32_t type, uint32_t value, const char *bytes, size_t size)
{
    tell_frame(peer, &(Frame){type, 0, value, .payload = {(char *)bytes, size, 0}});
}

static void answer(const Tender *tender, Peer *peer, const char *refusal)
{
    if (refusal) {
        tell(peer, MESSAGE_FAILED, tender->has_ended ? ESRCH : EINVAL, refusal, strlen(refusal));
    } else {
        tell(peer, TENDER_DONE, (uint32_t)tender->charge.pid, "", 0);
    }
}

static void broadcast(Tender *tender, Outlet outlet, const char *bytes, size_t size)
{
    for (size_t i = 0; i < tender->peer_count && size > 0; i++) {
        if (tender->peers[i].listens) {
            tell(&tender->peers[i], TENDER_OUTPUT,
                 tender->charge.is_terminal ? OUTLET_TERMINAL : outlet, bytes, size);
        }
    }
}

/* Returns whether there may be more at once. */
static bool pass_output(Tender *tender, int *source, Outlet outlet)
{
    static char bytes[READ_SIZE];
    ssize_t size = read(*source, bytes, sizeof bytes);
    if (size > 0) {
        broadcast(tender, outlet, bytes, (size_t)size);
    } else if (size == 0 || errno != EAGAIN) {
        close_fd(source);
    }
    return size > 0;
}

static void pass_input(Tender *tender)
{
    int *target = &tender->charge.errand.input;
    ssize_t size = write(*target, queue_front(&tender->input), queue_size(&tender->input));
    bool has_failed = size < 0 && errno != EAGAIN;
    if (has_failed) {
        close_fd(target);
        queue_done(&tender->input);
    } else if (size > 0) {
        queue_drop(&tender->input, (size_t)size);
    }
    for (size_t i = 0; i < tender->peer_count && queue_size(&tender->input) == 0; i++) {
        if (tender->peers[i].awaits_input) {
            tender->peers[i].awaits_input = false;
            answer(tender, &tender->peers[i], has_failed ? "the process takes no input" : NULL);
        }
    }
}

/* A shell's status cannot tell a signal from an exit with that number, but we know what we sent. */
static void tell_end(const Tender *tender, Peer *peer)
{
    bool is_signalled = tender->signal && tender->status == EXIT_BY_SIGNAL + tender->signal;
    const char *name = tender->signal == SIGKILL ? "killed" : "terminated";
    Outlet outlet = tender->charge.is_terminal ? OUTLET_TERMINAL : OUTLET_STDERR;
    tell_frame(peer, &(Frame){TENDER_ENDED, outlet, (uint32_t)tender->status,
                              .payload = {(char *)name, is_signalled ? strlen(name) : 0, 0}});
}

static void send_signal(Tender *tender, int signal)
{
    Error ignored;
    tender->signal = signal;
    message_send(tender->charge.errand.contact.socket, MESSAGE_SIGNAL, STREAM_OF_COMMAND,
                 (uint32_t)signal, &ignored);
}

static void describe(const Tender *tender, Peer *peer)
{
    AUTO_JSON json_t *description =
        json_pack("{sisb}", "pid", tender->charge.pid, "has_ended", tender->has_ended);
    json_object_update_missing(description, (json_t *)tender->charge.notes);
    AUTO_FREE char *text = json_dumps(description, JSON_COMPACT);
    tell(peer, TENDER_DONE, (uint32_t)tender->charge.pid, text, strlen(text));
}

/* Returns why it cannot be done, or NULL. */
static const char *steer(Tender *tender, const Frame *order)
{
    Errand *errand = &tender->charge.errand;
    if (order->type == TENDER_SIGNAL) {
        send_signal(tender, (int)order->value);
        return NULL;
    }
    if (order->type == TENDER_RESIZE) {
        struct winsize size = {.ws_row = (uint16_t)order->value,
                               .ws_col = (uint16_t)(order->value >> TENDER_COLUMNS_SHIFT)};
        return ioctl(errand->output, TIOCSWINSZ, &size) < 0 ? "the process has no terminal" : NULL;
    }
    if (tender->charge.is_terminal) {
        return "a terminal's input is ended by typing Ctrl-D";
    }
    close_fd(&errand->input);
    pass_input(tender);
    return NULL;
}

static void carry_out(Tender *tender, Peer *peer, const Frame *order)
{
    if (order->type == TENDER_DESCRIBE) {
        describe(tender, peer);
    } else if (order->type == TENDER_LISTEN) {
        peer->listens = true;
        answer(tender, peer, NULL);
        if (tender->has_ended) {
            tell_end(tender, peer);
        }
    } else if (tender->has_ended) {
        answer(tender, peer, "the process has ended");
    } else if (order->type == TENDER_INPUT && order->value != tender->charge.inlet) {
        answer(tender, peer, "the process is a kernel, which takes code only through /execute");
    } else if (order->type == TENDER_INPUT && queue_size(&tender->input) >= TENDER_LARGEST_INPUT) {
        const char *refusal = "the process has not yet taken 4M of earlier input";
        tell(peer, MESSAGE_FAILED, EAGAIN, refusal, strlen(refusal));
    } else if (order->type == TENDER_INPUT) {
        peer->awaits_input = true;
        queue_add(&tender->input, order->payload.data, order->payload.size);
        pass_input(tender);
    } else {
        answer(tender, peer, steer(tender, order));
    }
}

static void serve_peer(Tender *tender, Peer *peer, short events)
{
    AUTO_FRAME Frame order = {0};
    Error ignored;
    if (events & POLLOUT) {
        flush_peer(peer);
    }
    ChannelEvent event =
        events & ~POLLOUT ? channel_receive(&peer->channel, &order, &ignored) : CHANNEL_WAITING;
    if (event == CHANNEL_FRAME) {
        carry_out(tender, peer, &order);
    } else if (event != CHANNEL_WAITING) {
        close_fd(&peer->channel.socket);
    }
}

static void add_peer(Tender *tender, int socket, bool listens)
{
    if (socket >= 0) {
        Channel channel = {.socket = socket, .largest_payload = TENDER_LARGEST_INPUT};
        tender->peers[tender->peer_count++] = (Peer){.channel = channel, .listens = listens};
    }
}

static void drop_closed_peers(Tender *tender)
{
    for (size_t i = tender->peer_count; i > 0; i--) {
        Peer *peer = &tender->peers[i - 1];
        if (peer->channel.socket < 0) {
            channel_done(&peer->channel);
            queue_done(&peer->output);
            *peer = tender->peers[--tender->peer_count];
        }
    }
}

static void serve_contact(Tender *tender)
{
    Channel *contact = &tender->charge.errand.contact;
    AUTO_FRAME Frame frame = {0};
    Error ignored;
    ChannelEvent event = channel_receive(contact, &frame, &ignored);
    if (event != CHANNEL_FRAME && event != CHANNEL_WAITING) {
        channel_done(contact);
        tender->status = tender->status < 0 ? EXIT_BY_SIGNAL + SIGKILL : tender->status;
    } else if (frame.type == MESSAGE_EXITED) {
        tender->status = (int)frame.value;
    } else if ((frame.type == MESSAGE_NOTE || frame.type == MESSAGE_NOTICE) &&
               tender->remarks.size < READ_SIZE) {
        buffer_format(&tender->remarks, "cordon: %s%s", buffer_text(&frame.payload),
                      tender->charge.is_terminal ? "\r\n" : "\n");
    }
}

/* What the command left running may write on, and the guest reads that from here on. */
static void hand_over(Tender *tender, int *source, Outlet outlet)
{
    for (int reads = 0;
         reads < MOST_LAST_READS && *source >= 0 && pass_output(tender, source, outlet);) {
        reads++;
    }
    Error ignored;
    if (*source >= 0 && !tender->charge.is_terminal) {
        Frame frame = {.type = MESSAGE_DRAIN, .fds = {*source}, .fd_count = 1};
        channel_send(tender->charge.errand.contact.socket, &frame, &ignored);
    }
}

/* E2B's clients expect all that was written, so the end waits for pipes that are still open. */
static bool is_over(const Tender *tender)
{
    const Errand *errand = &tender->charge.errand;
    bool is_silent = errand->output < 0 && errand->errors < 0;
    return tender->status >= 0 && (is_silent || tender->signal || tender->charge.is_terminal ||
                                   tender->charge.ends_at_exit || errand->contact.socket < 0);
}

static void end(Tender *tender)
{
    Errand *errand = &tender->charge.errand;
    hand_over(tender, &errand->output, OUTLET_STDOUT);
    hand_over(tender, &errand->errors, OUTLET_STDERR);
    broadcast(tender, OUTLET_STDERR, tender->remarks.data, tender->remarks.size);
    errand_done(errand);
    pass_input(tender);

    tender->has_ended = true;
    tender->deadline = 0;
    tender->leaves = clock_steady() + LINGER;
    for (size_t i = 0; i < tender->peer_count; i++) {
        if (tender->peers[i].listens) {
            tell_end(tender, &tender->peers[i]);
            tender->leaves = tender->peers[i].channel.socket >= 0 ? clock_steady() : tender->leaves;
        }
    }
}

static size_t longest_backlog(const Tender *tender)
{
    size_t longest = 0;
    for (size_t i = 0; i < tender->peer_count; i++) {
        size_t size = queue_size(&tender->peers[i].output);
        longest = size > longest ? size : longest;
    }
    return longest;
}

/* While a listener lags nothing is read, so the command waits and no memory fills. */
static void wait_for_events(const Tender *tender, struct pollfd *watched)
{
    const Errand *errand = &tender->charge.errand;
    bool has_room = longest_backlog(tender) < PEER_FULL;
    watched[WATCH_CONTACT] = (struct pollfd){errand->contact.socket, POLLIN, 0};
    watched[WATCH_OUTPUT] = (struct pollfd){has_room ? errand->output : -1, POLLIN, 0};
    watched[WATCH_ERRORS] = (struct pollfd){has_room ? errand->errors : -1, POLLIN, 0};
    watched[WATCH_INPUT] =
        (struct pollfd){queue_size(&tender->input) > 0 ? errand->input : -1, POLLOUT, 0};
    watched[WATCH_LISTENER] = (struct pollfd){tender->charge.listener, POLLIN, 0};
    for (size_t i = 0; i < tender->peer_count; i++) {
        const Peer *peer = &tender->peers[i];
        watched[WATCH_PEERS + i] = (struct pollfd){
            peer->channel.socket, queue_size(&peer->output) ? POLLIN | POLLOUT : POLLIN, 0};
    }
    Nanoseconds due = tender->has_ended ? clock_steady() + SECOND : tender->deadline;
    poll(watched, WATCH_PEERS + tender->peer_count, clock_poll_timeout(due));
}

/* One too many is closed at once: left waiting, it could be the one that kills the command. */
static void take_peer(Tender *tender)
{
    AUTO_CLOSE int socket =
        accept4(tender->charge.listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (tender->peer_count < MOST_PEERS) {
        add_peer(tender, take_fd(&socket), false);
    }
}

static void turn(Tender *tender)
{
    Errand *errand = &tender->charge.errand;
    struct pollfd watched[WATCH_PEERS + MOST_PEERS];
    wait_for_events(tender, watched);
    if (watched[WATCH_OUTPUT].revents) {
        pass_output(tender, &errand->output, OUTLET_STDOUT);
    }
    if (watched[WATCH_ERRORS].revents) {
        pass_output(tender, &errand->errors, OUTLET_STDERR);
    }
    if (watched[WATCH_INPUT].revents) {
        pass_input(tender);
    }
    if (watched[WATCH_CONTACT].revents) {
        serve_contact(tender);
    }
    for (size_t i = 0; i < tender->peer_count; i++) {
        serve_peer(tender, &tender->peers[i], watched[WATCH_PEERS + i].revents);
    }
    drop_closed_peers(tender);
    if (watched[WATCH_LISTENER].revents) {
        take_peer(tender);
    }

    if (tender->deadline && clock_steady() >= tender->deadline) {
        tender->deadline = 0;
        send_signal(tender, SIGKILL);
    }
    if (!tender->has_ended && is_over(tender)) {
        end(tender);
    }
}

/* Its socket goes with the sandbox's directory, when that stops. */
static bool may_leave(const Tender *tender)
{
    return tender->has_ended && longest_backlog(tender) == 0 &&
           (clock_steady() >= tender->leaves ||
            faccessat(tender->charge.directory, tender->name, F_OK, 0) < 0);
}

static bool await_cue(Charge *charge)
{
    AUTO_CLOSE int cue = take_fd(&charge->cue);
    return cue < 0 ||
           TEMP_FAILURE_RETRY(read(cue, &charge->pid, sizeof charge->pid)) == sizeof charge->pid;
}

void tending_run(const Charge *charge)
{
    const Errand *errand = &charge->errand;
    const int kept[] = {errand->contact.socket, errand->input,     errand->output,
                        errand->errors,         charge->directory, charge->listener,
                        charge->first_peer,     charge->cue};
    close_all_but(kept, LENGTH(kept));

    static Tender tender;
    tender = (Tender){.charge = *charge, .status = -1};
    if (!await_cue(&tender.charge)) {
        return;
    }
    tender.name = text_format("%d", tender.charge.pid);
    tender.deadline = charge->time_limit ? clock_steady() + charge->time_limit : 0;
    add_peer(&tender, charge->first_peer, true);
    while (!may_leave(&tender)) {
        turn(&tender);
    }
    unlinkat(charge->directory, tender.name, 0);
}
