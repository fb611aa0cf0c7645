#include "named/warden.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "branch/shift.h"
#include "db/quarantines.h"
#include "limits/census.h"
#include "named/admission.h"
#include "named/contact.h"
#include "named/freezer.h"
#include "named/recipe.h"
#include "named/referrals.h"
#include "named/remote.h"
#include "named/switchboard.h"
#include "named/watch.h"
#include "plan/environment.h"

/* Between SIGTERM and SIGKILL. */
#define GRACE (3 * SECOND)

#define REVIVAL_PATIENCE MINUTE

/* A guest that stops reading must not keep the warden from holding the limits. */
enum { GUEST_PATIENCE_SECONDS = 10 };

/* A child of that process may have closed the socket. */
static struct {
    pid_t process;
    int socket;
} heeded;

void warden_heed_client(int socket)
{
    heeded.process = getpid();
    heeded.socket = socket;
}

/* A deputy that waits for a worker gives up when its starter has no more to say. */
static void relay_departure(int reports)
{
    struct pollfd watched[] = {{reports, POLLIN, 0}, {heeded.socket, POLLRDHUP, 0}};
    if (heeded.process == getpid() && TEMP_FAILURE_RETRY(poll(watched, LENGTH(watched), -1)) > 0 &&
        watched[1].revents) {
        shutdown(reports, SHUT_WR);
    }
}

static int appoint(const State *state, const SandboxId *id, const char *word, Error *error)
{
    AUTO_FREE char *program = find_cordon(error);
    if (!program) {
        return -1;
    }
    CLEANUP(channel_done)
    Channel reports = {.socket = -1, .largest_payload = ERROR_MESSAGE_SIZE};
    AUTO_LIST List environment = {0};
    for (char **entry = environ; *entry; entry++) {
        list_add(&environment, *entry);
    }
    environment_set(&environment, "CORDON_HOME", state->named_path);
    Helper helper = {
        .arguments = (const char *const[]){program, WARDEN_WORD, id->text, word, NULL},
        .environment = (const char *const *)environment.items,
        .output = -1,
        .errors = STDERR_FILENO,
        .is_detached = true,
    };
    pid_t pid = helper_start_linked(&helper, &reports.socket, error);
    if (pid < 0) {
        return -1;
    }
    relay_departure(reports.socket);
    AUTO_FRAME Frame frame = {0};
    return message_expect(&reports, MESSAGE_READY, 0, &frame, error);
}

int warden_start(const State *state, const SandboxId *id, Error *error)
{
    return appoint(state, id, NULL, error);
}

/* One that another process started meanwhile does as well, and so does a stop. */
int warden_revive(const State *state, const SandboxId *id, Error *error)
{
    if (state_is_occupied(state, id) || !remote_is_marked(state, id) ||
        appoint(state, id, REVIVAL_WORD, error) == 0) {
        return 0;
    }
    return error->number == EALREADY ? 0 : -1;
}

int warden_contact(Channel *contact, const State *state, const char *name, const SandboxId *id,
                   Error *error)
{
    Nanoseconds deadline = clock_steady() + REVIVAL_PATIENCE;
    while (!contact_open(contact, state, name)) {
        if (!remote_is_marked(state, id)) {
            return 0;
        }
        if (clock_steady() > deadline) {
            return fail(error, "the deputy of sandbox %s does not answer", name);
        }
        if (warden_revive(state, id, error) < 0) {
            return -1;
        }
        clock_sleep(MILLISECOND);
    }
    return 1;
}

int warden_listen(const State *state, const char *name, Error *error)
{
    struct sockaddr_un address = warden_address(state, name);
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    warden_remove_socket(state, name);
    if (listener < 0 || make_directories(state->directory, STATE_SOCKETS, S_IRWXU) < 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0) {
        return fail_errno(error, "cannot listen in %s/" STATE_SOCKETS, state->path);
    }
    return take_fd(&listener);
}

int warden_leave_starter(Error *error)
{
    if (chdir("/") < 0) {
        return fail_errno(error, "cannot leave the current directory");
    }
    dup2(STDOUT_FILENO, STDERR_FILENO);
    message_send(STDIN_FILENO, MESSAGE_READY, 0, 0, error);
    dup2(STDOUT_FILENO, STDIN_FILENO);
    return 0;
}

static int take_up_post(Post *post, Error *error)
{
    Sandbox *sandbox = post->sandbox;
    struct timeval patience = {.tv_sec = GUEST_PATIENCE_SECONDS};
    if (setsockopt(sandbox->instance.channel.socket, SOL_SOCKET, SO_SNDTIMEO, &patience,
                   sizeof patience) < 0) {
        return fail_errno(error, "cannot set up the sandbox's channel");
    }
    post->limits = limits_of_named(&sandbox->task->policy->limits);
    post->environment = sandbox_make_environment(sandbox, false);
    post->last_used = clock_steady();
    post->last_order = post->last_used;

    /* The time limit is for each command. */
    sandbox->restraints.limits.time = TIME_UNLIMITED;
    int result = sandbox_arm(sandbox, error);
    sandbox->permits.tell = switchboard_tell_refusal;
    sandbox->permits.listener = post;
    sandbox->permits.keeps_no_log = sandbox->task->is_deputed;
    watchdog_rest(&sandbox->watchdog);
    return result;
}

/* A process that clears up may need a program for that. */
static void answer_while_ending(Post *post)
{
    Channel *guest = &post->sandbox->instance.channel;
    AUTO_FRAME Frame frame = {0};
    Error ignored;
    referrals_serve_alone(post);
    if (!policy_watches_programs(post->sandbox->task->policy) ||
        channel_receive(guest, &frame, &ignored) != CHANNEL_FRAME) {
        clock_sleep(5 * MILLISECOND);
    } else if (frame.type == MESSAGE_PROGRAM) {
        switchboard_serve_guest(post, &frame, &ignored);
    }
}

static void ask_processes_to_end(Post *post)
{
    const Instance *instance = &post->sandbox->instance;
    Error ignored;
    if (!post_has_processes(post) || post->sandbox->watchdog.readings->fired != LIMIT_NONE) {
        return;
    }
    message_send(instance->channel.socket, MESSAGE_SIGNAL_ALL, 0, SIGTERM, &ignored);
    message_send(instance->channel.socket, MESSAGE_SIGNAL_ALL, 0, SIGCONT, &ignored);
    Nanoseconds deadline = clock_steady() + GRACE;
    while (clock_steady() < deadline && post_has_processes(post)) {
        answer_while_ending(post);
    }
}

static char *explain_stop(const Post *post)
{
    const Sandbox *sandbox = post->sandbox;
    LimitKind limit = sandbox->outcome->limit;
    if (limit != LIMIT_NONE) {
        AUTO_FREE char *value = restraints_describe(&sandbox->restraints, limit);
        return limit_explain(limit, value, "sandbox");
    }
    if (sandbox->ending && text_equals(sandbox->ending, ENDING_LIFETIME)) {
        AUTO_FREE char *value = format_duration(post->limits.lifetime);
        return text_format("the lifetime limit (%s) ended the sandbox; raise it with --lifetime, "
                           "or limits.lifetime",
                           value);
    }
    return text_format("the sandbox was stopped%s%s", sandbox->ending ? ": " : "",
                       sandbox->ending ? sandbox->ending : "");
}

static void dismiss_clients(Post *post, const Error *failure)
{
    const char *ending = post->sandbox->ending;
    bool is_timed_out = ending && text_equals(ending, ENDING_LIFETIME);
    AUTO_FREE char *note = explain_stop(post);
    referrals_done(post);
    for (size_t i = 0; i < post->client_count; i++) {
        Client *client = &post->clients[i];
        if (client->program || client->held) {
            client_send(client, MESSAGE_NOTE, 0, note);
            client_send(client, MESSAGE_EXITED,
                        is_timed_out ? EXIT_TIMED_OUT : EXIT_BY_SIGNAL + SIGKILL, NULL);
        } else if (client->awaits_stop && failure) {
            client_refuse(client, failure);
        } else if (client->awaits_stop) {
            client_send(client, ORDER_DONE, 0, NULL);
        }
        client_done(client);
    }
    for (size_t i = 0; i < post->departed_count; i++) {
        client_done(&post->departed[i]);
    }
    free(post->departed);
    free(post->clients);
    list_done(&post->environment);
}

/* Whoever kills a sandbox waits for its processes, and not for its records. */
static void kill_and_tell(Post *post)
{
    instance_kill(&post->sandbox->instance);
    instance_reap(&post->sandbox->instance, NULL);
    for (Client *client = post->clients; client < post->clients + post->client_count; client++) {
        if (client->awaits_stop) {
            client->awaits_stop = false;
            client_send(client, ORDER_DONE, 0, NULL);
        }
    }
}

static int stand_down(Post *post, int result, Error *error)
{
    Sandbox *sandbox = post->sandbox;

    /* What is in quarantine gets no last moment in which to run. */
    Error failure;
    bool is_quarantined =
        quarantine_holds(sandbox->state, &sandbox->outcome->stage.id, &failure) != 0;
    if (is_quarantined || (post->is_abrupt && post->freezer)) {
        census_kill(sandbox->instance.processes);
    }
    freezer_stop(&post->freezer);
    if (result == 0 && !is_quarantined && !post->is_abrupt) {
        ask_processes_to_end(post);
    }
    watchdog_check_cgroups(&sandbox->watchdog);
    sandbox->outcome->limit = sandbox->watchdog.readings->fired;
    if (sandbox->outcome->limit != LIMIT_NONE) {
        sandbox->ending = NULL;
    } else if (result < 0) {
        sandbox->ending = error->message;
    }

    if (sandbox->task->is_deputed) {
        AUTO_LIST List names = sandbox_take_unheard(sandbox);
        referrals_report_unheard(post, &names);
    }
    if (post->is_abrupt) {
        kill_and_tell(post);
    }
    result = sandbox_finish(sandbox, 0, &failure);
    state_release_all(sandbox->state);
    dismiss_clients(post, result < 0 ? &failure : NULL);

    /* After a kill, the removal of its files or its next warden folds the database's log. */
    if (!post->is_abrupt) {
        database_tidy(sandbox->state);
    }
    return result;
}

static int supervise_sandbox(Sandbox *sandbox, Error *error)
{
    const char *name = sandbox->task->branch->name;
    Post post = {.sandbox = sandbox, .gateway = &sandbox->gateway, .dispatch = admission_dispatch};
    AUTO_CLOSE int signals = -1;
    AUTO_CLOSE int listener = -1;
    if (sandbox_start(sandbox, error) == 0 && take_up_post(&post, error) == 0) {
        signals = catch_ending_signals(error);
        listener = signals < 0 ? -1 : warden_listen(sandbox->state, name, error);
    }
    if (listener < 0 || warden_leave_starter(error) < 0) {
        list_done(&post.environment);
        return sandbox_finish(sandbox, -1, error);
    }

    int result = post_watch(&post, listener, signals, error);
    warden_remove_socket(sandbox->state, name);
    close_fd(&listener);
    return stand_down(&post, result, error);
}

static int load_sandbox(State *state, const Appointment *appointment, Branch *branch, Error *error)
{
    const SandboxId *id = &appointment->id;
    if (state_open(state, error) < 0) {
        return -1;
    }
    bool is_ours = state_occupy(state, id);
    if (!is_ours || (appointment->is_revival && !remote_is_marked(state, id))) {
        error_set(error, "sandbox %s %s", id->text, is_ours ? "has stopped" : "is running already");
        error->number = EALREADY;
        return -1;
    }
    if (shift_recover(state, id, appointment->identity, error) < 0) {
        return -1;
    }
    return branch_require(state, id, branch, error);
}

static int run(State *state, const Appointment *appointment, Error *error)
{
    AUTO_BRANCH Branch branch = {0};
    AUTO_POLICY Policy policy = {0};
    AUTO_OUTCOME Outcome outcome = {0};
    Task task = {
        .policy = &policy, .arguments = &(List){0}, .branch = &branch, .skips_setup = true};
    if (load_sandbox(state, appointment, &branch, error) < 0) {
        return -1;
    }

    /* One that runs already must be stoppable, whatever has become of the ceilings. */
    bool is_remote = remote_is_marked(state, &branch.id);
    bool has_policy = recipe_enter(&branch, &policy, &task.is_trusted, error) == 0;
    if (!has_policy && !is_remote) {
        return -1;
    }
    task.caller = &(Caller){appointment->identity, branch.user, branch.agent, branch.task};
    task.is_deputed = faccessat(state->directory, DEPUTED_MARK, F_OK, 0) == 0;

    /* Whoever waits is answered first: taking the mounts apart waits for the disk. */
    Sandbox sandbox = sandbox_make(state, &task, &outcome);
    int result = is_remote || policy.runs_in
                     ? appointment->deputy(&sandbox, has_policy ? NULL : error, error)
                     : supervise_sandbox(&sandbox, error);
    state_release_all(state);
    sandbox_done(&sandbox);
    return result;
}

int warden_run(const Appointment *appointment)
{
    /* Whatever the starter's own caller left open, such as the pipe that a script waits on. */
    close_all_but((const int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, 3);

    AUTO_STATE State state = {0};
    Error error;
    int result = run(&state, appointment, &error);
    state_close(&state);
    if (result < 0) {
        message_report(STDIN_FILENO, MESSAGE_FAILED, &error);
    }
    return result;
}
