/*
 * The program behind `cordon broker`.
 *
 *   service -+- dialler, to the server
 *            +- door --- a process for each connection
 *            +- an attendant for each sandbox -+- broker
 *                                              +- inlet
 *
 * It keeps nothing about a sandbox: the server enrols each again with a service that starts anew.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/digest.h"
#include "base/escape.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "fleet/outpost.h"
#include "fleet/peer_keys.h"
#include "secrets/value.h"
#include "server/listener.h"
#include "service/attendant.h"
#include "service/door.h"
#include "service/orders.h"
#include "uplink/inlet.h"

enum { EXIT_WRONG_OPTIONS = 2 };

typedef struct {
    State state;
    Practice practice;
    Outpost *outpost;
    pid_t door; /* 0 once it has ended */
    int signals;
    bool is_ending;
} Service;

static void service_done(Service *service)
{
    if (service->door > 0) {
        kill(service->door, SIGKILL);
        process_wait(service->door);
    }
    outpost_free(service->outpost);
    close_fd(&service->signals);
    free(service->practice.url);
    free(service->practice.pin);
    state_close(&service->state);
}

static int take_own_seed(const State *state, ServiceOrders *orders, Error *error)
{
    AUTO_FREE char *source = text_format("file:%s/" SEED_FILE, state->path);
    int is_new = identity_ensure_seed(state, error);
    orders->seed = is_new < 0 ? NULL : peer_key_read(source, error);
    if (is_new > 0) {
        notice("made the seed %s/" SEED_FILE "; without it, the values that the server stores from "
               "now on cannot be opened",
               state->path);
    }
    return orders->seed ? 0 : -1;
}

static int open_door(Service *service, ServiceOrders *orders, Error *error)
{
    Practice *practice = &service->practice;
    AUTO_VALUE Buffer certificate = {0};
    if (!orders->options.tls &&
        identity_make_certificate(&practice->identity, &orders->host, &certificate, &practice->pin,
                                  error) < 0) {
        return -1;
    }
    AUTO_FREE char *inlets = path_join(service->state.path, STATE_INLETS);
    if (make_directories(AT_FDCWD, inlets, S_IRWXU) < 0) {
        return fail_errno(error, "cannot make %s", inlets);
    }
    inlets_sweep(&service->state);
    AUTO_CLOSE int socket = listener_open(&orders->options, error);
    if (socket < 0) {
        return -1;
    }
    service->door =
        door_start(&(DoorOrder){orders->listening, &certificate, inlets, socket}, error);
    return service->door < 0 ? -1 : 0;
}

static void take_call(void *context, int socket)
{
    const Service *service = context;
    if (process_fork_dependent() == 0) {
        close_all_but((const int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, socket}, 4);
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        attendant_serve(&service->practice, socket);
        _exit(EXIT_SUCCESS);
    }
    close(socket);
}

static int dial_server(Service *service, const ServiceOrders *orders, Error *error)
{
    const SealingKey *key = &service->practice.identity.sealing.public_key;
    AUTO_FREE char *digits = hex_of(key->bytes, sizeof key->bytes);
    AUTO_JSON json_t *greeting = json_pack("{ssss}", "url", orders->url, "sealing_key", digits);
    OutpostOrder order = {
        .server = orders->server,
        .authorities = orders->authorities,
        .key = orders->key,
        .state = &service->state,
        .is_broker = true,
        .name = orders->name,
        .greeting = greeting,
        .on_call = take_call,
        .context = service,
    };
    service->outpost = outpost_start(&order, error);
    return service->outpost ? 0 : -1;
}

/* As process 1 it gets every orphan too. */
static void on_signal(void *context, short events)
{
    (void)events;
    Service *service = context;
    struct signalfd_siginfo signal;
    while (read(service->signals, &signal, sizeof signal) == sizeof signal) {
        service->is_ending |= signal.ssi_signo != SIGCHLD;
    }
    int status = 0;
    bool was_any_killed = false;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        service->door = pid == service->door ? 0 : service->door;
        was_any_killed |= WIFSIGNALED(status);
    }
    if (was_any_killed) {
        inlets_sweep(&service->state);
    }
}

static int start(Service *service, ServiceOrders *orders, Error *error)
{
    /* Each sandbox takes a descriptor of this process. */
    raise_file_limit();
    service->practice.url = text_copy(orders->url);
    service->signals = outpost_catch_signals(error);
    if (service->signals < 0 || state_open(&service->state, error) < 0 ||
        (!orders->seed && take_own_seed(&service->state, orders, error) < 0) ||
        identity_derive(&service->practice.identity, orders->seed, error) < 0 ||
        open_door(service, orders, error) < 0 || dial_server(service, orders, error) < 0) {
        return -1;
    }
    service_orders_forget(orders);
    if (setenv("CORDON_HOME", service->state.path, 1) < 0 || chdir("/") < 0) {
        return fail_errno(error, "cannot leave the current directory");
    }
    notice("listening for the uplinks of workers, who reach it at %s", orders->url);
    return 0;
}

static int serve(ServiceOrders *orders, Error *error)
{
    CLEANUP(service_done) Service service = {.signals = -1};
    if (start(&service, orders, error) < 0) {
        return -1;
    }

    CLEANUP(turn_done) Turn turn = {0};
    while (!service.is_ending && service.door != 0) {
        OutpostEvent event = outpost_watch(service.outpost, &turn, error);
        if (event != OUTPOST_GOES_ON) {
            return event == OUTPOST_FAILED ? -1 : 0;
        }
        turn_watch(&turn, service.signals, POLLIN, on_signal, &service);
        if (turn_take(&turn, error) < 0) {
            return -1;
        }
    }
    outpost_leave(service.outpost);
    return service.is_ending ? 0 : fail(error, "its listener has ended");
}

static int report_failure(const Error *error, int status)
{
    notice("%s", error->message);
    return status;
}

int main(int count, char **words)
{
    ignore_write_signals();

    Error error;
    if (count == 4 && text_equals(words[1], DOOR_ARGUMENT)) {
        return door_run(words + 2, &error) < 0 ? report_failure(&error, EXIT_FAILURE)
                                               : EXIT_SUCCESS;
    }
    if (prctl(PR_SET_DUMPABLE, 0) < 0) {
        error_set_errno(&error, "cannot keep the secrets out of a core dump");
        return report_failure(&error, EXIT_FAILURE);
    }

    CLEANUP(service_orders_done) ServiceOrders orders = {0};
    if (service_orders_read(&orders, count == 2 ? words[1] : NULL, &error) < 0) {
        return report_failure(&error, EXIT_WRONG_OPTIONS);
    }
    return serve(&orders, &error) < 0 ? report_failure(&error, EXIT_FAILURE) : EXIT_SUCCESS;
}
