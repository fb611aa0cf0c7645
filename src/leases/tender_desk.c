#include "leases/tender_desk.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/text.h"
#include "deputy/hearsay.h"
#include "leases/status.h"
#include "sandbox/terminal.h"

#define PROCESSES "processes"

/* A tender answers at once, but for input, whose caller waits by itself first. */
#define PATIENCE (30 * SECOND)

int tender_desk_open(const State *state, const SandboxId *id)
{
    AUTO_CLOSE int live = state_open_running(state, id);
    mkdirat(live, PROCESSES, S_IRWXU);
    return open_exactly(live, PROCESSES, O_RDONLY | O_DIRECTORY);
}

/* It leads through /proc, since the directory's own path may be too long for a socket. */
static struct sockaddr_un address_in(int directory, pid_t pid)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%d", fd_path(directory).text, pid);
    return address;
}

static int open_terminal(Errand *errand, const Launch *launch, CommandStreams *far_ends,
                         Error *error)
{
    AUTO_FRAME Frame answer = {0};
    if (inside_ask(&errand->contact, MESSAGE_OPEN_TERMINAL, 0, MESSAGE_TERMINAL, &answer, error) <
        0) {
        return -1;
    }
    errand->output = take_fd(&answer.fds[0]);
    far_ends->output = terminal_open_slave(errand->output, error);
    if (far_ends->output < 0) {
        return -1;
    }
    errand->input = fcntl(errand->output, F_DUPFD_CLOEXEC, 0);
    far_ends->input = fcntl(far_ends->output, F_DUPFD_CLOEXEC, 0);
    far_ends->errors = fcntl(far_ends->output, F_DUPFD_CLOEXEC, 0);
    far_ends->is_terminal = true;
    struct winsize size = {.ws_row = launch->rows, .ws_col = launch->columns};
    return ioctl(errand->output, TIOCSWINSZ, &size) < 0
               ? fail_errno(error, "cannot size the terminal")
               : 0;
}

static int require_room(int directory, Error *error)
{
    AUTO_LIST List names = {0};
    if (list_directory(directory, ".", &names) < 0) {
        return fail_errno(error, "cannot list the sandbox's processes");
    }
    if (names.count >= MOST_TENDERS) {
        return reject(error, STATUS_TOO_MANY,
                      "%d commands run, or have just ended unheard; that is the limit",
                      MOST_TENDERS);
    }
    return 0;
}

int charge_submit(Charge *charge, const Launch *launch, Error *error)
{
    charge->is_terminal = launch->columns > 0;
    charge->notes = launch->notes;
    charge->ends_at_exit = launch->ends_at_exit;
    charge->inlet = launch->inlet;
    charge->time_limit = launch->time_limit;
    if (require_room(charge->directory, error) < 0) {
        return -1;
    }

    AUTO_COMMAND_STREAMS CommandStreams streams = COMMAND_STREAMS_NONE;
    Errand *errand = &charge->errand;
    int result = charge->is_terminal
                     ? open_terminal(errand, launch, &streams, error)
                     : inside_open_pipes(errand, launch->has_input, &streams, error);
    if (result < 0 || inside_submit(&errand->contact, launch->command, &streams, error) < 0) {
        return -1;
    }
    charge->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return charge->listener < 0 ? fail_errno(error, "cannot listen for the command's clients") : 0;
}

int charge_await_start(Charge *charge, const Launch *launch, Error *error)
{
    charge->pid = inside_await_start(&charge->errand.contact, launch->watched, error);
    if (charge->pid < 0) {
        return -1;
    }
    struct sockaddr_un address = address_in(charge->directory, charge->pid);
    unlink(address.sun_path);
    if (bind(charge->listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(charge->listener, SOMAXCONN) < 0) {
        return fail_errno(error, "cannot listen for the command's clients");
    }
    return 0;
}

void charge_done(Charge *charge)
{
    errand_done(&charge->errand);
    close_fd(&charge->directory);
    close_fd(&charge->listener);
    close_fd(&charge->first_peer);
    close_fd(&charge->cue);
}

static bool connect_in(int directory, pid_t pid, Channel *tender)
{
    struct sockaddr_un address = address_in(directory, pid);
    channel_done(tender);
    *tender = CONTACT_NONE;
    tender->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return connect(tender->socket, (struct sockaddr *)&address, sizeof address) == 0;
}

int tender_desk_connect(int directory, pid_t pid, Channel *tender, Error *error)
{
    return connect_in(directory, pid, tender)
               ? 0
               : reject(error, STATUS_NOT_FOUND, "process with pid %d not found", pid);
}

int tender_await_answer(Channel *tender, Frame *answer, Error *error)
{
    AUTO_FRAME Frame unwanted = {0};
    answer = answer ? answer : &unwanted;
    if (inside_await_frame(tender, -1, clock_steady() + PATIENCE, answer, error) < 0) {
        return error_status(error) == STATUS_BAD_GATEWAY
                   ? reject(error, STATUS_NOT_FOUND,
                            "the process has ended, or has 64 clients already")
                   : reject_as(error, STATUS_UNAVAILABLE);
    }
    if (answer->type == TENDER_DONE) {
        return 0;
    }
    int status = answer->value == EAGAIN ? STATUS_TOO_MANY : STATUS_BAD_REQUEST;
    AUTO_FREE char *reason = hearsay_text(&answer->payload);
    return reject(error, answer->value == ESRCH ? STATUS_NOT_FOUND : status, "%s", reason);
}

/* A tender that cannot be sent to has gone, which the wait finds. */
int tender_order(Channel *tender, const Frame *order, Frame *answer, Error *error)
{
    channel_send(tender->socket, order, error);
    return tender_await_answer(tender, answer, error);
}

static int compare_numbers(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

static json_t *describe(int directory, const char *name)
{
    AUTO_CONTACT Channel tender = CONTACT_NONE;
    AUTO_FRAME Frame answer = {0};
    Error ignored;
    if (!connect_in(directory, (pid_t)strtol(name, NULL, 10), &tender) ||
        tender_order(&tender, &(Frame){.type = TENDER_DESCRIBE}, &answer, &ignored) < 0) {
        return NULL;
    }
    return json_loads(buffer_text(&answer.payload), 0, NULL);
}

json_t *tender_desk_list(int directory)
{
    AUTO_LIST List names = {0};
    json_t *running = json_array();
    if (list_directory(directory, ".", &names) == 0 && names.count > 0) {
        qsort(names.items, names.count, sizeof *names.items, compare_numbers);
    }
    for (size_t i = 0; i < names.count; i++) {
        AUTO_JSON json_t *description = describe(directory, names.items[i]);
        if (json_is_false(json_object_get(description, "has_ended"))) {
            json_array_append(running, description);
        }
    }
    return running;
}
