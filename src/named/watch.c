#include "named/watch.h"

#include <malloc.h>
#include <poll.h>

#include "base/memory.h"
#include "base/process.h"
#include "named/admission.h"
#include "named/duties.h"
#include "named/referrals.h"
#include "named/switchboard.h"

/* How long after the last process the watchdog and the database are let go. */
#define LINGER SECOND

enum { WATCH_GUEST, WATCH_WATCHDOG, WATCH_SIGNALS, WATCH_NETWORK, WATCH_LISTENER, WATCH_CLIENTS };

static int serve_client(Post *post, Client *client, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    Error ignored;
    ChannelEvent event = channel_receive(&client->channel, &frame, &ignored);
    if (event == CHANNEL_FRAME && client->stream != 0) {
        return switchboard_serve_client(post, client, &frame, error);
    }
    if (event == CHANNEL_FRAME && client->is_deputy && frame.type < ORDER_STOP) {
        return referrals_hear(post, &frame, error);
    }
    if (event == CHANNEL_FRAME) {
        duties_serve(post, client, &frame);
    } else if (event != CHANNEL_WAITING) {
        close_fd(&client->channel.socket);
    }
    return 0;
}

/* A command does not outlive its caller, though what it left in the background does. */
static int drop_closed_clients(Post *post, Error *error)
{
    for (size_t i = post->client_count; i > 0; i--) {
        Client *client = &post->clients[i - 1];
        if (client->channel.socket >= 0) {
            continue;
        }
        if (switchboard_end_command(post, client, error) < 0) {
            return -1;
        }
        if (client->stream != 0) {
            post->last_used = clock_steady();
            post->holder = client->stream == post->holder ? 0 : post->holder;
            duties_thaw(post);
        }
        post_see_off(post, client);
        *client = post->clients[--post->client_count];
    }
    return 0;
}

static int serve_guest(Post *post, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    switch (channel_receive(&post->sandbox->instance.channel, &frame, error)) {
    case CHANNEL_FRAME:
        return switchboard_serve_guest(post, &frame, error);
    case CHANNEL_CLOSED:
        return fail(error, "its first process was killed");
    case CHANNEL_WAITING:
        return 0;
    default:
        return -1;
    }
}

/*
 * A thousand sandboxes that do nothing must cost nothing, so neither of the two is kept. But only
 * a vehicle's own word says that it does nothing.
 */
static int look_after_watchdog(Post *post, Error *error)
{
    Sandbox *sandbox = post->sandbox;
    bool is_needed = sandbox->watchdog.pid == 0 || post_has_commands(post) ||
                     sandbox->restraints.has_vehicle || clock_steady() < post->last_used + LINGER ||
                     post_has_processes(post);
    database_tidy(sandbox->state);
    if (post->is_paused && duties_freeze(post, error) < 0) {
        return -1;
    }
    if (is_needed) {
        post->next_look = clock_steady() + LINGER;
        return watchdog_start(&sandbox->watchdog, error);
    }
    post->next_look = 0;
    post->is_stopping = post->is_stopping || watchdog_check_cgroups(&sandbox->watchdog);
    watchdog_rest(&sandbox->watchdog);
    return 0;
}

static Nanoseconds after(Nanoseconds start, Nanoseconds limit)
{
    return limit == TIME_UNLIMITED ? 0 : start + limit;
}

static Nanoseconds end_of_idleness(const Post *post)
{
    bool is_idle = !post->is_paused && !post_has_commands(post);
    return is_idle ? after(post->last_used, post->limits.idle) : 0;
}

static Nanoseconds end_of_life(const Post *post)
{
    return after(post->sandbox->watchdog.started, post->limits.lifetime);
}

static bool has_passed(Nanoseconds deadline)
{
    return deadline != 0 && clock_steady() >= deadline;
}

static int serve_deadlines(Post *post, Error *error)
{
    if (has_passed(end_of_life(post)) || has_passed(end_of_idleness(post))) {
        post->sandbox->ending = has_passed(end_of_life(post)) ? ENDING_LIFETIME : ENDING_IDLE;
        post->is_stopping = true;
    }
    for (size_t i = 0; i < post->client_count; i++) {
        Client *client = &post->clients[i];
        if (!has_passed(client->deadline)) {
            continue;
        }
        client->deadline = 0;
        client->has_timed_out = true;
        client_send(client, MESSAGE_LIMIT, LIMIT_TIME, NULL);
        if (switchboard_end_command(post, client, error) < 0) {
            return -1;
        }
    }
    return has_passed(post->next_look) ? look_after_watchdog(post, error) : 0;
}

/* When the database is let go; 0 if it is not open, or is still needed. */
static Nanoseconds end_of_connection(const Post *post)
{
    const Sandbox *sandbox = post->sandbox;
    bool is_unused = sandbox->state->database && post->next_look == 0 && sandbox->lobby.count == 0;
    return is_unused && !post->stands_by ? post->last_order + LINGER : 0;
}

static int patience(const Post *post)
{
    Nanoseconds due = clock_sooner(end_of_life(post), end_of_idleness(post));
    due = clock_sooner(due, end_of_connection(post));
    due = clock_sooner(due, clock_sooner(post->next_look, post->sandbox->lobby.due));
    for (size_t i = 0; i < post->client_count; i++) {
        due = clock_sooner(due, post->clients[i].deadline);
    }
    return clock_poll_timeout(due);
}

/* While the processes are held, a command that was admitted must not begin. */
static struct pollfd watch_client(const Post *post, const Client *client)
{
    bool must_wait = client->stream == 0 ? post->holder != 0 : post->freezer && !client->has_begun;
    return (struct pollfd){.fd = client->channel.socket, .events = must_wait ? 0 : POLLIN};
}

static int serve_events(Post *post, const struct pollfd *watched, Error *error)
{
    Sandbox *sandbox = post->sandbox;
    if (watched[WATCH_WATCHDOG].revents) {
        return fail(error, "its watchdog was killed");
    }
    post->is_stopping = post->is_stopping || watched[WATCH_SIGNALS].revents;
    if ((watched[WATCH_GUEST].revents && serve_guest(post, error) < 0) ||
        (watched[WATCH_NETWORK].revents && gateway_answer(&sandbox->gateway, error) < 0)) {
        return -1;
    }
    for (size_t i = 0; i < post->client_count && !post->is_stopping; i++) {
        Client *client = &post->clients[i];
        short events = watched[WATCH_CLIENTS + i].revents;
        bool is_heard = client->channel.socket >= 0 && watch_client(post, client).events;
        if (events && is_heard && serve_client(post, client, error) < 0) {
            return -1;
        }
        if (events & POLLHUP && !is_heard) {
            close_fd(&client->channel.socket);
        }
    }
    return 0;
}

static int turn(Post *post, int listener, int signals, Error *error)
{
    const Sandbox *sandbox = post->sandbox;
    size_t count = WATCH_CLIENTS + post->client_count;
    AUTO_FREE struct pollfd *watched = allocate(count * sizeof *watched);
    int sources[WATCH_CLIENTS] = {
        [WATCH_GUEST] = sandbox->instance.channel.socket,
        [WATCH_WATCHDOG] = sandbox->watchdog.pidfd,
        [WATCH_SIGNALS] = signals,
        [WATCH_NETWORK] = sandbox->gateway.knocks,
        [WATCH_LISTENER] = post->client_count < MOST_CLIENTS ? listener : -1,
    };
    for (size_t i = 0; i < count; i++) {
        watched[i] = i < WATCH_CLIENTS ? (struct pollfd){.fd = sources[i], .events = POLLIN}
                                       : watch_client(post, &post->clients[i - WATCH_CLIENTS]);
    }
    if (poll(watched, count, patience(post)) < 0) {
        return errno == EINTR ? 0 : fail_errno(error, "the warden cannot wait");
    }

    if (serve_events(post, watched, error) < 0 || serve_deadlines(post, error) < 0 ||
        drop_closed_clients(post, error) < 0 || admission_serve_lobby(post, error) < 0) {
        return -1;
    }
    if (watched[WATCH_LISTENER].revents) {
        post_take_client(post, listener);
    }
    return 0;
}

int post_watch(Post *post, int listener, int signals, Error *error)
{
    State *state = post->sandbox->state;
    while (!post->is_stopping) {
        if (has_passed(end_of_connection(post))) {
            database_tidy(state);
            database_disconnect(state);
            malloc_trim(0);
        }
        if (turn(post, listener, signals, error) < 0) {
            return -1;
        }
    }
    return 0;
}
