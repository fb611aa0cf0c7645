#include "named/duties.h"

#include <fcntl.h>

#include "base/text.h"
#include "db/quarantines.h"
#include "isolation/nest.h"
#include "limits/census.h"
#include "named/amendment.h"
#include "named/freezer.h"
#include "named/referrals.h"
#include "named/refresh.h"
#include "sandbox/supervise.h"

static const char *name_of(const Post *post)
{
    return post->sandbox->task->branch->name;
}

static uint32_t next_stream(Post *post)
{
    do {
        post->last_stream++;
    } while (post->last_stream <= STREAM_OF_PROBE || post_find_client(post, post->last_stream));
    return post->last_stream;
}

int duties_admit(Post *post, Client *client, const Frame *frame, Error *error)
{
    if (post->is_paused) {
        return fail(error, "sandbox %s is paused; go on with: cordon resume %s", name_of(post),
                    name_of(post));
    }
    Reader reader = reader_over(frame->payload.data, frame->payload.size);
    AUTO_FREE char *identity = reader_copy_text(&reader);
    AUTO_FREE char *user = reader_copy_optional(&reader);
    AUTO_FREE char *agent = reader_copy_optional(&reader);
    AUTO_FREE char *task = reader_copy_optional(&reader);
    client->time_limit = (Nanoseconds)reader_u64(&reader);
    if (reader_require_end(&reader, error) < 0) {
        return -1;
    }
    client->identity = take_text(&identity);
    client->user = take_text(&user);
    client->agent = take_text(&agent);
    client->task = take_text(&task);
    client->stream = next_stream(post);
    post->stands_by = false;
    return 0;
}

int duties_freeze(Post *post, Error *error)
{
    freezer_notice_death(&post->freezer);
    pid_t freezer = post->freezer ? post->freezer : freezer_start(&post->sandbox->instance, error);
    post->freezer = freezer > 0 ? freezer : 0;
    return freezer > 0 ? 0 : -1;
}

void duties_thaw(Post *post)
{
    if (!post->is_paused && post->holder == 0) {
        freezer_stop(&post->freezer);
    }
}

/* Quarantine waits for nothing that the sandbox could put off. */
static void flush_unless_frozen(const Post *post)
{
    const Sandbox *sandbox = post->sandbox;
    Error ignored;
    if (sandbox->restraints.has_vehicle && post->freezer == 0 &&
        quarantine_refuse(sandbox->state, &sandbox->outcome->stage.id, &ignored) == 0) {
        nest_flush(&sandbox->instance);
    }
}

static int pause_processes(Post *post, Error *error)
{
    const Sandbox *sandbox = post->sandbox;
    flush_unless_frozen(post);
    if (duties_freeze(post, error) < 0 ||
        mark_set(sandbox->state, &sandbox->outcome->stage.id, PAUSED_MARK, error) < 0) {
        duties_thaw(post);
        return -1;
    }
    post->is_paused = true;
    return 0;
}

static void resume_processes(Post *post)
{
    mark_clear(post->sandbox->state, &post->sandbox->outcome->stage.id, PAUSED_MARK);
    post->is_paused = false;
    post->last_used = clock_steady();
    duties_thaw(post);
}

static int hold(Post *post, Client *client, Error *error)
{
    flush_unless_frozen(post);
    if (duties_freeze(post, error) < 0) {
        return -1;
    }
    client->stream = next_stream(post);
    post->holder = client->stream;
    return 0;
}

static int stop(Post *post, Client *client, bool only_if_idle, Error *error)
{
    if (only_if_idle && (post->is_paused || post_has_commands(post) || post_has_processes(post))) {
        error_set(error, "sandbox %s is in use; end its processes with: cordon stop %s",
                  name_of(post), name_of(post));
        error->number = EBUSY;
        return -1;
    }
    post->is_stopping = true;
    client->awaits_stop = true;
    return 0;
}

static void describe(const Post *post, Buffer *text)
{
    const Sandbox *sandbox = post->sandbox;
    Census census = census_take(sandbox->instance.processes);
    MemoryShares memory = census_memory_shares(sandbox->instance.processes);
    uint64_t bytes = memory.anonymous + memory.shared;
    json_int_t commands = 0;
    for (size_t i = 0; i < post->client_count; i++) {
        commands += post->clients[i].program != NULL;
    }
    AUTO_JSON json_t *status =
        json_pack("{sisIsIsIsIsO}", "supervisor", getpid(), "commands", commands, "processes",
                  (json_int_t)post_count_tasks(post), "memory_bytes", (json_int_t)bytes, "cpu_ms",
                  (json_int_t)(census.cpu_time / MILLISECOND), "limits", sandbox->outcome->limits);
    json_object_set_new(status, "cache_bytes", json_integer((json_int_t)memory.cached));
    AUTO_FREE char *line = json_to_line(status);
    buffer_add_text(text, line);
}

int duties_check(const Post *post, const Frame *frame, Error *error)
{
    const Sandbox *sandbox = post->sandbox;
    if (frame->value != WARDEN_VERSION) {
        return fail(error, "another version of Cordon started sandbox %s; stop it first",
                    name_of(post));
    }
    if (frame->type == ORDER_STATUS || frame->type == ORDER_PAUSE || sandbox->task->is_deputed) {
        return 0;
    }
    return quarantine_refuse(sandbox->state, &sandbox->outcome->stage.id, error);
}

static void hand_over(Client *client, Frame *frame)
{
    close_fd(&client->channel.socket);
    if (frame->fd_count == 1 && fcntl(frame->fds[0], F_SETFL, O_NONBLOCK) == 0) {
        client->channel.socket = take_fd(&frame->fds[0]);
    }
}

static int carry_out(Post *post, Client *client, const Frame *frame, Frame *answer, Error *error)
{
    if (frame->type == ORDER_STOP || frame->type == ORDER_KILL) {
        post->is_abrupt = frame->type == ORDER_KILL;
        return stop(post, client, false, error);
    }
    if (duties_check(post, frame, error) < 0) {
        return -1;
    }
    switch (frame->type) {
    case ORDER_STOP_IF_IDLE:
        return stop(post, client, true, error);
    case ORDER_ADMIT:
        return duties_admit(post, client, frame, error);
    case ORDER_STATUS:
        describe(post, &answer->payload);
        return 0;
    case ORDER_PAUSE:
        return pause_processes(post, error);
    case ORDER_RESUME:
        resume_processes(post);
        return 0;
    case ORDER_HOLD:
        return hold(post, client, error);
    case ORDER_REFRESH:
        return sandbox_refresh(post->sandbox, answer, error);
    case ORDER_AMEND:
        return amendment_take_up(post, error);
    case ORDER_TIE:
        referrals_tie(post, client);
        return 0;
    case ORDER_STAND_BY:
        post->stands_by = true;
        return 0;
    default:
        return fail(error, "the warden does not know order %u", frame->type);
    }
}

void duties_serve(Post *post, Client *client, Frame *frame)
{
    if (frame->type == ORDER_HAND_OVER) {
        hand_over(client, frame);
        return;
    }
    AUTO_FRAME Frame answer = {.type = ORDER_DONE};
    Error error;
    post->last_order = clock_steady();
    if (carry_out(post, client, frame, &answer, &error) < 0) {
        client_refuse(client, &error);
    } else if (!client->awaits_stop) {
        client_send_frame(client, &answer);
    }
}
