#include "fleet/mooring.h"

#include <sys/socket.h>

#include "base/process.h"
#include "fleet/berth.h"
#include "fleet/calls.h"
#include "fleet/presence.h"
#include "fleet/quay.h"
#include "fleet/waiting.h"
#include "link/upgrade.h"

#define PATIENCE (10 * SECOND)
#define PAUSE (5 * MILLISECOND)

/*
 * Forks one, unless the worker has one. The caller must have no database open but that of `top`,
 * and is left with a child to reap.
 */
static int ensure_berth(State *top, const char *worker, Error *error)
{
    AUTO_CLOSE int lock = presence_take(top, PRESENCE_BERTH, worker);
    if (lock < 0) {
        return 0;
    }
    AUTO_CLOSE int calls = quay_listen(top, worker, DOOR_CALLS, error);
    AUTO_CLOSE int pumps = calls < 0 ? -1 : quay_listen(top, worker, DOOR_PUMPS, error);
    if (pumps < 0) {
        return -1;
    }

    /* A connection to SQLite must not cross a fork. */
    database_disconnect(top);
    pid_t pid = fork();
    if (pid == 0) {
        berth_run(&(BerthOrder){top, worker, lock, calls, pumps});
        _exit(EXIT_SUCCESS);
    }
    return pid < 0 ? fail_errno(error, "cannot start a berth") : 0;
}

/* One that is ending, or that another process is starting, has the lock and does not listen. */
static int reach_berth(State *top, const Mooring *mooring, Error *error)
{
    for (Nanoseconds deadline = clock_steady() + PATIENCE; clock_steady() < deadline;) {
        if (ensure_berth(top, mooring->worker, error) < 0) {
            return -1;
        }
        int connection = quay_connect(top, mooring->worker, DOOR_PUMPS);
        if (connection >= 0) {
            return connection;
        }
        clock_sleep(PAUSE);
    }
    return fail_errno(error, "cannot reach the berth of the worker %s", mooring->worker);
}

int mooring_attach(State *top, const Mooring *mooring, Error *error)
{
    CLEANUP(channel_done) Channel door = FLEET_CHANNEL_NONE;
    door.socket = reach_berth(top, mooring, error);
    if (door.socket < 0) {
        return -1;
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return fail_errno(error, "cannot make a pair of sockets");
    }
    AUTO_CLOSE int own_end = ends[0];
    AUTO_FRAME Frame frame = {.value = UPGRADE_VERSION, .fds = {ends[1]}, .fd_count = 1};
    buffer_add_terminated(&frame.payload, mooring->key);
    buffer_add_terminated(&frame.payload, mooring->run);
    if (channel_send(door.socket, &frame, error) < 0 ||
        fleet_await_answer(&door, PATIENCE, NULL, error) < 0) {
        return -1;
    }
    return take_fd(&own_end);
}

static int provide_berths(State *top, Error *error)
{
    AUTO_ENTRIES Entries workers = {0};
    int result = entries_list_lasting(top, KIND_WORKER, NULL, &workers, error);
    for (size_t i = 0; result == 0 && i < workers.count; i++) {
        const Worker *worker = &workers.items[i];
        if (entry_number(worker, "greeted") != 0 &&
            !presence_holds(top, PRESENCE_BERTH, worker->name)) {
            result = ensure_berth(top, worker->name, error);
        }
    }
    return result;
}

static int forget_workers(State *top, Error *error)
{
    AUTO_ENTRIES Entries workers = {0};
    int result = entries_list_due(top, KIND_WORKER, NULL, &workers, error);
    for (size_t i = 0; result == 0 && i < workers.count; i++) {
        result = worker_remove(top, workers.items[i].name, error);
    }
    return result;
}

static int stir_queues(State *top, Error *error)
{
    AUTO_LIST List names = {0};
    const char *sql = "SELECT DISTINCT owner FROM entries WHERE kind = '" KIND_WAITING "'";
    int result = database_list(top, sql, &names, error);
    for (size_t i = 0; result == 0 && i < names.count; i++) {
        result = waiting_dispatch(top, names.items[i], error);
    }
    return result;
}

int mooring_tend(State *top, Error *error)
{
    if (provide_berths(top, error) < 0 || forget_workers(top, error) < 0) {
        return -1;
    }
    return stir_queues(top, error);
}
