#include "worker/commands.h"

#include <sys/prctl.h>

#include "base/text.h"
#include "leases/tender_desk.h"
#include "named/exec.h"

int summons_hand_over(Summons *summons, const Channel *contact, json_t *answer, Error *error)
{
    Frame order = {.type = ORDER_HAND_OVER, .fds = {summons->channel.socket}, .fd_count = 1};
    if (summons_answer(summons, answer, error) < 0) {
        return -1;
    }
    return channel_send(contact->socket, &order, error);
}

int verb_contact(Summons *summons, Error *error)
{
    AUTO_CONTACT Channel contact = CONTACT_NONE;
    if (!contact_open(&contact, &summons->state, summons->sandbox)) {
        return fail(error, "the sandbox has just stopped");
    }
    return summons_hand_over(summons, &contact, NULL, error);
}

static int refuse(Summons *summons, Error *error)
{
    json_t *answer = json_pack("{siso}", "status", error_status(error), "refusal",
                               json_from_text(error->message));
    return summons_answer(summons, answer, error);
}

static json_int_t number_in(const Summons *summons, const char *field)
{
    return json_integer_value(json_object_get(summons->request, field));
}

static bool flag_in(const Summons *summons, const char *field)
{
    return json_is_true(json_object_get(summons->request, field));
}

static const char *text_in(const Summons *summons, const char *field)
{
    return json_string_value(json_object_get(summons->request, field));
}

/* Returns 1 once it is admitted, and 0 if the sandbox is stopped. */
static int visit(const Summons *summons, Channel *contact, Error *error)
{
    AUTO_FREE char *identity = text_format("%lld", (long long)number_in(summons, "caller"));
    Caller caller = {identity, text_in(summons, "user"), text_in(summons, "agent"),
                     text_in(summons, "task")};
    AUTO_BUFFER Buffer payload = {0};
    visit_encode(&(Visit){.caller = &caller}, &payload);
    if (!contact_open(contact, &summons->state, summons->sandbox)) {
        return 0;
    }
    if (contact_order(contact, ORDER_ADMIT, &payload, NULL, error) < 0) {
        return error->number == ECONNRESET ? 0 : -1;
    }
    return 1;
}

/* A call may have lain in a link that was down, and its client have been told that it failed. */
static int receive_command(Summons *summons, Command *command, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    if (message_expect(&summons->channel, MESSAGE_EXEC, 0, &frame, error) < 0) {
        return -1;
    }
    if (summons_is_withdrawn(summons)) {
        return fail(error, "the server no longer waits for the command");
    }
    return command_decode(command, &frame.payload, error);
}

static Launch read_launch(const Summons *summons, const Command *command)
{
    return (Launch){
        .command = command,
        .has_input = flag_in(summons, "has_input"),
        .columns = (uint16_t)number_in(summons, "columns"),
        .rows = (uint16_t)number_in(summons, "rows"),
        .time_limit = number_in(summons, "time_limit"),
        .notes = json_object_get(summons->request, "notes"),
        .watched = summons->channel.socket,
        .ends_at_exit = flag_in(summons, "ends_at_exit"),
        .inlet = (Inlet)number_in(summons, "inlet"),
    };
}

int verb_launch(Summons *summons, Error *error)
{
    CLEANUP(command_done) Command command = {0};
    CLEANUP(charge_done) Charge charge = CHARGE_NONE;
    if (receive_command(summons, &command, error) < 0) {
        return refuse(summons, error);
    }
    int is_running = visit(summons, &charge.errand.contact, error);
    if (is_running == 0) {
        return summons_answer(summons, json_pack("{sb}", "is_stopped", true), error);
    }
    Launch launch = read_launch(summons, &command);
    charge.directory = tender_desk_open(&summons->state, &summons->id);
    if (is_running < 0 || charge_submit(&charge, &launch, error) < 0 ||
        charge_await_start(&charge, &launch, error) < 0) {
        return refuse(summons, error);
    }

    /* From here on the command outlasts its call, and the worker too. */
    prctl(PR_SET_PDEATHSIG, 0);
    setsid();
    if (summons_answer(summons, json_pack("{si}", "pid", charge.pid), error) == 0 &&
        flag_in(summons, "listens")) {
        charge.first_peer = summons->channel.socket;
    }
    tending_run(&charge);
    _exit(EXIT_SUCCESS);
}

static int send_socket(Summons *summons, int socket, Error *error)
{
    Frame frame = {.type = MESSAGE_DESCRIPTORS, .fds = {socket}, .fd_count = 1};
    if (summons_answer(summons, NULL, error) < 0) {
        return -1;
    }
    return channel_send(summons->channel.socket, &frame, error);
}

int verb_tender(Summons *summons, Error *error)
{
    AUTO_CLOSE int directory = tender_desk_open(&summons->state, &summons->id);
    AUTO_CONTACT Channel tender = CONTACT_NONE;
    if (tender_desk_connect(directory, (pid_t)number_in(summons, "number"), &tender, error) < 0) {
        return refuse(summons, error);
    }
    return send_socket(summons, tender.socket, error);
}

int verb_port(Summons *summons, Error *error)
{
    AUTO_CONTACT Channel contact = CONTACT_NONE;
    int is_running = visit(summons, &contact, error);
    if (is_running == 0) {
        error_set_status(error, STATUS_BAD_GATEWAY, "the sandbox has stopped");
    }
    uint16_t port = (uint16_t)number_in(summons, "number");
    AUTO_CLOSE int socket = is_running > 0 ? inside_connect_port(&contact, port, error) : -1;
    return socket < 0 ? refuse(summons, error) : send_socket(summons, socket, error);
}

int verb_tenders(Summons *summons, Error *error)
{
    AUTO_CLOSE int directory = tender_desk_open(&summons->state, &summons->id);
    AUTO_JSON json_t *running = tender_desk_list(directory);
    size_t count = json_array_size(running);
    int result = summons_answer(summons, json_pack("{sI}", "count", (json_int_t)count), error);
    for (size_t i = 0; result == 0 && i < count; i++) {
        AUTO_FREE char *text = json_dumps(json_array_get(running, i), JSON_COMPACT);
        AUTO_FRAME Frame frame = {.type = TENDER_DONE};
        buffer_add_text(&frame.payload, text);
        result = channel_send(summons->channel.socket, &frame, error);
    }
    return result;
}
