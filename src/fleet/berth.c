#include "fleet/berth.h"

#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "fleet/answers.h"
#include "fleet/environments.h"
#include "fleet/inventory.h"
#include "fleet/peer_keys.h"
#include "fleet/presence.h"
#include "fleet/quay.h"
#include "fleet/records.h"
#include "fleet/speech.h"
#include "fleet/waiting.h"
#include "http/head.h"
#include "link/trunk.h"
#include "link/upgrade.h"

#define LOOK_INTERVAL (500 * MILLISECOND)
#define PUMP_PATIENCE SECOND
#define FAREWELL_PATIENCE (5 * SECOND)
#define LONGEST_UNCHECKED (30 * SECOND)
#define SHARE_IS_SPENT "the tenant has used its share of the worker's streams; end some of them"
#define TIE_NONE ((Channel){.socket = -1})

enum { LARGEST_MOORING = 256, MOST_CALLS_A_TURN = 16, OWN_DESCRIPTORS = 64 };

typedef struct {
    BerthOrder order;
    State top;
    Inventory inventory;
    Trunk *trunk;
    char *run; /* of the worker's program, and */
    char *key; /* the ID of its key, as of the latest connection */
    char *environment;
    Nanoseconds lost_after;

    uint64_t generation; /* of the trunk, when the tie was made */
    Channel tie;
    bool is_tied;       /* the worker has answered on it */
    char *draining_run; /* the last that asked to be drained; or NULL */
    int presence;

    /* Steady times. */
    Nanoseconds silent_from;
    Nanoseconds server_seen;
    Nanoseconds next_look;
    Nanoseconds last_checked; /* its key, and its silence */
    Nanoseconds ends;         /* 0 while the worker has not ended */
} Berth;

static bool serves_broker(const Berth *berth)
{
    return text_equals(berth->environment, AMONG_BROKERS);
}

/* If the record cannot be written now, the next berth finds the worker as it was. */
static void lose(Berth *berth, const char *reason)
{
    Error ignored;
    worker_lose(&berth->top, berth->order.worker, reason, NULL, &ignored);
    berth->ends = clock_steady();
}

static void welcome(Berth *berth)
{
    Error ignored;
    AUTO_JSON json_t *object =
        json_pack("{sssssI}", "id", berth->order.worker, "environment", berth->environment,
                  "lost_after", (json_int_t)berth->lost_after);
    speech_send(berth->tie.socket, TIE_WELCOME, object, &ignored);
}

static void untie(Berth *berth)
{
    channel_done(&berth->tie);
    berth->tie = TIE_NONE;
    berth->is_tied = false;
    close_fd(&berth->presence);
}

/* Nothing is placed on the worker from before it counts as connected until its inventory is over.
 */
static int begin_generation(Berth *berth, Error *error)
{
    untie(berth);
    berth->generation = trunk_generation(berth->trunk);
    if (!serves_broker(berth) && worker_mark_untidy(&berth->top, berth->order.worker, error) < 0) {
        return -1;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return fail_errno(error, "cannot make a pair of sockets");
    }
    berth->tie.socket = ends[0];
    trunk_open(berth->trunk, ends[1]);
    welcome(berth);
    return 0;
}

static bool is_asked_to_drain(const Berth *berth)
{
    return berth->draining_run && text_equals(berth->draining_run, berth->run);
}

static void hear_tie(void *context, short events)
{
    (void)events;
    Berth *berth = context;
    AUTO_FRAME Frame frame = {0};
    Error error = {0};
    ChannelEvent event = channel_receive(&berth->tie, &frame, &error);
    if (event == CHANNEL_WAITING) {
        return;
    }
    if (event == CHANNEL_CLOSED || (event == CHANNEL_FAILED && error.number == ECONNRESET)) {
        untie(berth);
    } else if (frame.fd_count > 0 || frame.type < TIE_BEAT || frame.type > TIE_LEAVING) {
        /* Descriptors in flight count against a limit that all the server's processes share. */
        lose(berth, "its worker broke the rules of the link");
    } else if (frame.type == TIE_BEAT) {
        berth->is_tied = true;
    } else if (frame.type == TIE_LEAVING) {
        lose(berth, "its worker was shut down");
    } else if (!is_asked_to_drain(berth)) {
        text_replace(&berth->draining_run, berth->run);
        berth->next_look = 0;
    }
}

static int take_pump(Berth *berth, Channel *door, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    if (!wait_readable(door->socket, PUMP_PATIENCE) ||
        channel_receive(door, &frame, error) != CHANNEL_FRAME || frame.fd_count != 1) {
        return fail(error, "no connection came");
    }
    if (frame.value != UPGRADE_VERSION) {
        berth->ends = clock_steady();
        return fail_as(error, EBUSY, "a process of the server's earlier release is making way");
    }
    Reader reader = reader_over(frame.payload.data, frame.payload.size);
    const char *key = reader_text(&reader);
    const char *run = reader_text(&reader);
    if (reader_require_end(&reader, error) < 0) {
        return -1;
    }
    if (berth->presence >= 0 && !text_equals(run, berth->run)) {
        return fail_as(error, EBUSY, COPY_IS_CONNECTED);
    }
    if (!text_equals(key, berth->key) &&
        worker_update(&berth->top, berth->order.worker, json_pack("{ss}", "key", key), error) < 0) {
        return -1;
    }
    text_replace(&berth->key, key);
    text_replace(&berth->run, run);
    trunk_attach(berth->trunk, take_fd(&frame.fds[0]));
    return 0;
}

static void accept_pump(void *context, short events)
{
    (void)events;
    Berth *berth = context;
    CLEANUP(channel_done)
    Channel door = {
        .socket = accept4(berth->order.pumps, NULL, NULL, SOCK_CLOEXEC),
        .largest_payload = LARGEST_MOORING,
    };
    Error error;
    if (door.socket >= 0 && take_pump(berth, &door, &error) < 0) {
        answers_fail(&door, &error);
    } else if (door.socket >= 0) {
        answers_send(&door, NULL, &error);
    }
}

/* The refusal has the form of a worker's: see worker/commands.h. */
static void take_call(Berth *berth, int call)
{
    Party party = quay_party_of(call);
    if (party == 0) {
        trunk_open(berth->trunk, call);
    } else if (!trunk_open_for(berth->trunk, call, party)) {
        Error ignored;
        AUTO_JSON json_t *answer =
            json_pack("{sssi}", "refusal", SHARE_IS_SPENT, "status", STATUS_TOO_MANY);
        speech_send(call, VERB_DONE, answer, &ignored);
        close(call);
    }
}

static void accept_calls(void *context, short events)
{
    (void)events;
    Berth *berth = context;
    for (int i = 0; i < MOST_CALLS_A_TURN && trunk_generation(berth->trunk) == berth->generation;
         i++) {
        AUTO_CLOSE int call = accept4(berth->order.calls, NULL, NULL, SOCK_CLOEXEC);
        if (call < 0) {
            return;
        }
        bool has_left = poll(&(struct pollfd){.fd = call}, 1, 0) > 0;
        if (!has_left) {
            take_call(berth, take_fd(&call));
        }
    }
}

static void end_inventory(void *context, short events)
{
    (void)events;
    Berth *berth = context;
    inventory_finish(&berth->inventory, berth->presence >= 0);
}

static int read_environment(Berth *berth, Error *error)
{
    AUTO_ENTRY Environment environment = {0};
    if (entry_load(&berth->top, KIND_ENVIRONMENT, berth->environment, &environment, error) < 0) {
        return -1;
    }
    Nanoseconds earlier = berth->lost_after;
    berth->lost_after = environment_proviso(&environment, PROVISO_LOST_AFTER);
    if (berth->lost_after != earlier && berth->tie.socket >= 0) {
        /* The worker has so far shown life at the old pace. */
        berth->silent_from = clock_steady();
        welcome(berth);
    }
    return 0;
}

static void count_silence(Berth *berth)
{
    /* While this process was held up, or frozen with its machine, nobody was listening. */
    Nanoseconds now = clock_steady();
    Nanoseconds absence = MAX(0, now - berth->last_checked - 2 * LOOK_INTERVAL);
    berth->silent_from = MIN(now, berth->silent_from + absence);
    berth->last_checked = now;

    if (presence_holds(&berth->top, PRESENCE_ACTIVE, SERVER_PRESENCE)) {
        berth->server_seen = now;
    } else {
        berth->silent_from = now;
    }
    if (now > berth->silent_from + berth->lost_after) {
        AUTO_FREE char *period = format_duration(berth->lost_after);
        AUTO_FREE char *reason = text_format("its worker was silent for %s", period);
        lose(berth, reason);
    } else if (now > berth->server_seen + GIVING_UP_FACTOR * berth->lost_after) {
        berth->ends = now;
    }
}

static int attend(Berth *berth, const Worker *worker, Error *error)
{
    /* The worker asks once, and the write can fail. */
    if (is_asked_to_drain(berth) && !entry_flag(worker, "draining") &&
        worker_drain_run(&berth->top, worker->name, berth->run, error) < 0) {
        return -1;
    }
    int is_done = (is_asked_to_drain(berth) || worker_takes_no_more(worker)) &&
                          placements_count(&berth->top, worker->name, NULL, error) == 0
                      ? worker_dismiss_if_done(&berth->top, worker->name, error)
                      : 0;
    if (is_done > 0) {
        berth->ends = clock_steady() + FAREWELL_PATIENCE;
        return speech_send(berth->tie.socket, TIE_DISMISSED, NULL, error);
    }
    if (entry_number(worker, "untidy") != 0) {
        inventory_start(&berth->inventory, &berth->top, worker->name);
    }
    return is_done;
}

static int look(Berth *berth, Error *error)
{
    AUTO_ENTRY Worker worker = {0};
    struct stat status;
    bool has_home = fstat(berth->top.locks, &status) == 0 && status.st_nlink > 0;
    int found =
        has_home ? entry_load(&berth->top, KIND_WORKER, berth->order.worker, &worker, error) : 0;
    if (found <= 0 || worker_has_ended(&worker)) {
        berth->ends = found < 0 ? 0 : clock_steady();
        return found;
    }
    if (!berth->environment) {
        berth->environment = text_copy(worker.owner);
        berth->key = text_copy(entry_text(&worker, "key"));
    }
    if (peer_key_confirm(&berth->top, berth->key, error) < 0) {
        if (error->number == EACCES) {
            AUTO_FREE char *reason = text_format("its worker was cut off: %s", error->message);
            lose(berth, reason);
        }
        return -1;
    }
    if (read_environment(berth, error) < 0) {
        return -1;
    }
    count_silence(berth);
    return berth->presence >= 0 && !berth->ends ? attend(berth, &worker, error) : 0;
}

static void keep_presence(Berth *berth)
{
    Nanoseconds heard = berth->is_tied ? trunk_last_heard(berth->trunk) : 0;
    berth->silent_from = MAX(berth->silent_from, heard);
    if (!heard || berth->ends || !trunk_is_attached(berth->trunk) ||
        clock_steady() > heard + berth->lost_after / 2) {
        close_fd(&berth->presence);
    } else if (berth->presence < 0) {
        Error ignored;
        berth->presence = presence_take(&berth->top, PRESENCE_ACTIVE, berth->order.worker);
        berth->next_look = 0;
        if (entries_count(&berth->top, KIND_WAITING, berth->environment, NULL, &ignored) > 0) {
            waiting_dispatch(&berth->top, berth->environment, &ignored);
        }
    }
}

static int take_turn(Berth *berth, Turn *turn, Error *error)
{
    if (trunk_generation(berth->trunk) != berth->generation && begin_generation(berth, error) < 0) {
        return -1;
    }
    keep_presence(berth);
    if (berth->ends && !trunk_is_attached(berth->trunk)) {
        berth->ends = clock_steady();
    }

    /* A database that is busy is asked again. One that stays unreadable may hide a revocation. */
    if (!berth->ends && clock_steady() >= berth->next_look) {
        if (look(berth, error) < 0 && clock_steady() > berth->last_checked + LONGEST_UNCHECKED) {
            return -1;
        }
        berth->next_look = clock_steady() + LOOK_INTERVAL;
    }
    if (trunk_watch(berth->trunk, turn, error) < 0) {
        lose(berth, "its worker broke the rules of the link");
        return -1;
    }
    turn_watch(turn, berth->tie.socket, POLLIN, hear_tie, berth);
    turn_watch(turn, berth->ends ? -1 : berth->order.pumps, POLLIN, accept_pump, berth);
    turn_watch(turn, berth->presence < 0 ? -1 : berth->order.calls, POLLIN, accept_calls, berth);
    turn_watch(turn, berth->inventory.ending, POLLIN, end_inventory, berth);
    turn_end_by(turn, berth->ends ? berth->ends : berth->next_look);
    if (trunk_generation(berth->trunk) != berth->generation) {
        turn_end_by(turn, clock_steady());
    }
    return turn_take(turn, error);
}

static void detach(Berth *berth)
{
    const BerthOrder *order = &berth->order;
    const int kept[] = {order->top->directory, order->lock, order->calls, order->pumps};
    setsid();
    prctl(PR_SET_NAME, "cordon-berth");
    close_all_but(kept, LENGTH(kept));
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (open("/dev/null", O_RDWR) != stream) {
            abort();
        }
    }
    berth->top.locks = openat(berth->top.directory, STATE_LOCKS, O_RDWR | O_CLOEXEC);
    struct rlimit *files = &berth->inventory.files;
    getrlimit(RLIMIT_NOFILE, files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files->rlim_max, files->rlim_max});
}

/* Shares must be of what there really is, and each lane takes a descriptor. */
static size_t count_lanes(const Berth *berth)
{
    rlim_t most = berth->inventory.files.rlim_max;
    return most - MIN(most / 2, OWN_DESCRIPTORS);
}

void berth_run(const BerthOrder *order)
{
    static Berth berth;
    berth = (Berth){
        .order = *order,
        .top = *order->top,
        .tie = TIE_NONE,
        .presence = -1,
        .silent_from = clock_steady(),
        .server_seen = clock_steady(),
        .last_checked = clock_steady(),
        .inventory = {.ending = -1},
    };
    detach(&berth);

    /* A worker sends a descriptor only to answer VERB_TENDER or VERB_PORT. */
    berth.trunk =
        trunk_new(&(TrunkSettings){.most_lanes = count_lanes(&berth), .most_enclosed = 1});

    CLEANUP(turn_done) Turn turn = {0};
    Error error;
    int result = look(&berth, &error);
    while (result >= 0 && (!berth.ends || clock_steady() < berth.ends)) {
        result = take_turn(&berth, &turn, &error);
    }
    unlink(quay_address(&berth.top, order->worker, DOOR_CALLS).sun_path);
    unlink(quay_address(&berth.top, order->worker, DOOR_PUMPS).sun_path);
}
