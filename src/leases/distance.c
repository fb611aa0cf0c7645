#include "leases/distance.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/text.h"
#include "base/units.h"
#include "deputy/hearsay.h"
#include "named/remote.h"

/* Longer than a worker pauses between two tries to connect. */
#define PATIENCE (30 * SECOND)

/* The ceiling of the worker's machine may hold a command for a person. */
#define PATIENCE_TO_START (5 * MINUTE)

#define LARGEST_LIST (16 * MIB)

/* Each is lost only to a stop that falls between the decision and the launch. */
enum { MOST_ATTEMPTS = 5 };
#define PAUSE_FOR_STOP (50 * MILLISECOND)

/* One call about a lease's sandbox. */
typedef struct {
    Realm *realm;
    const Lease *lease;
    Remote remote;
    json_t *request;
    json_t *answer;
    Channel channel;
} Enquiry;

static void enquiry_done(Enquiry *enquiry)
{
    remote_done(&enquiry->remote);
    json_decref(enquiry->request);
    json_decref(enquiry->answer);
    channel_done(&enquiry->channel);
}

#define AUTO_ENQUIRY CLEANUP(enquiry_done)

/* It has no worker if the sandbox is stopped. It takes over `fields`, which may be NULL. */
static Enquiry enquiry_make(Realm *realm, const Lease *lease, json_t *fields)
{
    SandboxId id = lease_branch(lease);
    Enquiry enquiry = {realm, lease, .channel = FLEET_CHANNEL_NONE};
    remote_read(&realm->state, &id, &enquiry.remote);
    enquiry.request = fleet_name_sandbox(realm->tenant.name, lease->name, &id);
    json_object_update_new(enquiry.request, fields);
    return enquiry;
}

static int explain_failure(const Enquiry *enquiry, const char *consequence, Error *error)
{
    Error cause = *error;
    if (lease_require_alive(enquiry->realm, enquiry->lease, STATUS_BAD_GATEWAY, error) == 0) {
        error_set_status(error, STATUS_UNAVAILABLE, "%s", cause.message);
    }
    if (consequence) {
        error_advise(error, "%s", consequence);
    }
    return -1;
}

/* A worker chooses among the statuses that the server would give for the same. */
static int take_refusal(const json_t *answer, Error *error)
{
    static const int statuses[] = {STATUS_BAD_REQUEST, STATUS_UNAUTHORIZED, STATUS_FORBIDDEN,
                                   STATUS_NOT_FOUND,   STATUS_TOO_MANY,     STATUS_BAD_GATEWAY};
    const json_t *refusal = json_object_get(answer, "refusal");
    if (!json_is_string(refusal)) {
        return 0;
    }
    int status = STATUS_UNAVAILABLE;
    for (size_t i = 0; i < LENGTH(statuses); i++) {
        status = statuses[i] == hearsay_amount(answer, "status") ? statuses[i] : status;
    }
    AUTO_FREE char *text =
        hearsay_text(&(Buffer){(char *)json_string_value(refusal), json_string_length(refusal), 0});
    return reject(error, status, "%s", text);
}

/* For a call that does no harm if it is made twice. */
static int enquire(Enquiry *enquiry, Verb verb, Error *error)
{
    FleetCall call = {enquiry->remote.worker, verb, enquiry->request, PATIENCE};
    if (fleet_call(enquiry->realm->top, &call, &enquiry->channel, &enquiry->answer, error) < 0) {
        return explain_failure(enquiry, NULL, error);
    }
    return take_refusal(enquiry->answer, error);
}

/* A worker that reads nothing must not hold this process for ever. */
static void limit_sending(int socket)
{
    struct timeval patience = {.tv_sec = PATIENCE / SECOND};
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

static json_t *describe_launch(const Caller *caller, int number, const Launch *launch, bool listens)
{
    return json_pack("{sisosososbsisisIsO*sbsisb}", "caller", number, "user",
                     json_from_text(caller->user), "agent", json_from_text(caller->agent), "task",
                     json_from_text(caller->task), "has_input", launch->has_input, "columns",
                     launch->columns, "rows", launch->rows, "time_limit",
                     (json_int_t)launch->time_limit, "notes", launch->notes, "ends_at_exit",
                     launch->ends_at_exit, "inlet", launch->inlet, "listens", listens);
}

static int send_launch(Enquiry *enquiry, const Launch *launch, Error *error)
{
    FleetCall call = {enquiry->remote.worker, VERB_LAUNCH, enquiry->request, 0};
    if (fleet_send_call(enquiry->realm->top, &call, &enquiry->channel, error) < 0) {
        return explain_failure(enquiry, "nothing was run", error);
    }
    limit_sending(enquiry->channel.socket);
    AUTO_FRAME Frame order = {.type = MESSAGE_EXEC};
    AUTO_FRAME Frame reply = {0};
    command_encode(launch->command, &order.payload);
    if (channel_send(enquiry->channel.socket, &order, error) < 0 &&
        !fleet_has_answered(&enquiry->channel)) {
        error_set(error, "the worker did not take the command");
        return explain_failure(enquiry, "nothing was run", error);
    }
    if (inside_await_frame(&enquiry->channel, launch->watched, clock_steady() + PATIENCE_TO_START,
                           &reply, error) < 0 ||
        fleet_take_answer(&reply, &enquiry->answer, error) < 0) {
        error_set(error, "the worker did not say whether it started the command");
        return explain_failure(enquiry, "the command may have run, and was not sent again", error);
    }
    return take_refusal(enquiry->answer, error);
}

/* Returns 0 if the sandbox had just stopped, so that the command is known not to have run. */
static pid_t try_launch(Realm *realm, const Lease *lease, const Launch *launch, Channel *listener,
                        Error *error)
{
    int number = lease_admit(realm, lease, launch->command, launch->watched, error);
    if (number < 0) {
        return -1;
    }
    AUTO_ENQUIRY Enquiry enquiry =
        enquiry_make(realm, lease, describe_launch(&realm->caller, number, launch, listener));
    if (enquiry.remote.worker && send_launch(&enquiry, launch, error) < 0) {
        return -1;
    }
    if (!enquiry.remote.worker || json_is_true(json_object_get(enquiry.answer, "is_stopped"))) {
        return 0;
    }
    json_int_t pid = hearsay_amount(enquiry.answer, "pid");
    if (pid == 0 || pid > INT32_MAX) {
        return reject(error, STATUS_UNAVAILABLE, "the worker's answer breaks the rules");
    }
    if (listener) {
        *listener = CONTACT_NONE;
        listener->socket = take_fd(&enquiry.channel.socket);
    }
    return (pid_t)pid;
}

pid_t distance_launch(Realm *realm, const Lease *lease, const Launch *launch, Channel *listener,
                      Error *error)
{
    for (int attempts = 0; attempts < MOST_ATTEMPTS; attempts++) {
        pid_t pid = try_launch(realm, lease, launch, listener, error);
        if (pid != 0) {
            return pid;
        }
        clock_sleep(PAUSE_FOR_STOP);
    }
    return reject(error, STATUS_BAD_GATEWAY, "the sandbox has stopped");
}

static bool is_stream_socket(int descriptor)
{
    int type = 0;
    return getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
           type == SOCK_STREAM;
}

int distance_connect(Realm *realm, const Lease *lease, Verb verb, int number, Error *error)
{
    AUTO_ENQUIRY Enquiry enquiry = enquiry_make(realm, lease, json_pack("{si}", "number", number));
    if (!enquiry.remote.worker && verb == VERB_TENDER) {
        return reject(error, STATUS_NOT_FOUND, "process with pid %d not found", number);
    }
    if (!enquiry.remote.worker) {
        return reject(error, STATUS_BAD_GATEWAY, "the sandbox has stopped");
    }
    AUTO_FRAME Frame frame = {0};
    if (enquire(&enquiry, verb, error) < 0) {
        return -1;
    }
    if (inside_await_frame(&enquiry.channel, -1, clock_steady() + PATIENCE, &frame, error) < 0 ||
        frame.fd_count != 1 || !is_stream_socket(frame.fds[0]) ||
        fcntl(frame.fds[0], F_SETFL, verb == VERB_PORT ? O_NONBLOCK : 0) < 0) {
        error_set(error, "the worker gave no connection");
        return explain_failure(&enquiry, NULL, error);
    }
    limit_sending(frame.fds[0]);
    return take_fd(&frame.fds[0]);
}

static json_t *check_description(const Frame *frame)
{
    AUTO_JSON json_t *said = json_loadb(buffer_text(&frame->payload), frame->payload.size, 0, NULL);
    json_int_t pid = hearsay_amount(said, "pid");
    const json_t *config = json_object_get(said, "config");
    const json_t *tag = json_object_get(said, "tag");
    bool is_sound = pid > 0 && pid <= INT32_MAX && (!config || json_is_object(config)) &&
                    (!tag || json_is_string(tag));
    return is_sound ? json_incref(said) : NULL;
}

static int receive_descriptions(Enquiry *enquiry, json_t *running, Error *error)
{
    json_int_t count = hearsay_amount(enquiry->answer, "count");
    Nanoseconds deadline = clock_steady() + PATIENCE;
    uint64_t size = 0;
    for (json_int_t i = 0; i < count; i++) {
        AUTO_FRAME Frame frame = {0};
        if (inside_await_frame(&enquiry->channel, -1, deadline, &frame, error) < 0) {
            return fail(error, "the worker's list of commands ends early");
        }
        size += frame.payload.size;
        if (count > MOST_TENDERS || size > LARGEST_LIST ||
            json_array_append_new(running, check_description(&frame)) < 0) {
            return fail(error, "the worker's list of commands is malformed, or has more than 16M");
        }
    }
    return 0;
}

json_t *distance_list(Realm *realm, const Lease *lease, Error *error)
{
    AUTO_ENQUIRY Enquiry enquiry = enquiry_make(realm, lease, NULL);
    AUTO_JSON json_t *running = json_array();
    if (enquiry.remote.worker && enquire(&enquiry, VERB_TENDERS, error) < 0) {
        return NULL;
    }
    if (receive_descriptions(&enquiry, running, error) < 0) {
        explain_failure(&enquiry, NULL, error);
        return NULL;
    }
    return json_incref(running);
}

void distance_add_remarks(Realm *realm, const Lease *lease, Outlet outlet, Buffer *remarks)
{
    AUTO_CONTACT Channel contact = CONTACT_NONE;
    AUTO_FRAME Frame answer = {0};
    Error ignored;
    if (!lease_is_remote(lease) || !contact_open(&contact, &realm->state, lease->name) ||
        contact_order(&contact, ORDER_TALLY, NULL, &answer, &ignored) < 0) {
        return;
    }
    Reader reader = reader_over(answer.payload.data, answer.payload.size);
    AUTO_LIST List notes = reader_list(&reader);
    for (size_t i = 0; i < notes.count; i++) {
        buffer_format(remarks, "cordon: %s%s", notes.items[i],
                      outlet == OUTLET_TERMINAL ? "\r\n" : "\n");
    }
}

void distance_add_disk_usage(Realm *realm, const Lease *lease, json_t *usage)
{
    if (!lease_is_remote(lease)) {
        return;
    }
    AUTO_ENQUIRY Enquiry enquiry = enquiry_make(realm, lease, NULL);
    Error ignored;
    if (enquiry.remote.worker && enquire(&enquiry, VERB_WEIGH, &ignored) == 0) {
        json_object_set_new(usage, "disk_bytes",
                            json_integer(hearsay_amount(enquiry.answer, "disk_bytes")));
    }
}
