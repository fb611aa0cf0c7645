/*
 * Watches over a directory. One that is streamed ends with its request. One that is polled has a
 * tender, and its ID is the number of its process and a random part that the tender has noted.
 */
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/digest.h"
#include "base/process.h"
#include "base/text.h"
#include "e2b/file_json.h"
#include "e2b/operations.h"
#include "e2b/site.h"
#include "leases/filing.h"
#include "leases/tender.h"
#include "leases/tenure.h"
#include "web/credentials.h"
#include "web/protojson.h"
#include "web/roll.h"
#include "web/rpc.h"

/* Another poll's answer may come before this one's. */
enum { LARGEST_HEARD = 3 * WATCH_LARGEST_BACKLOG, RANDOM_PART_SIZE = 8 };

/* Returns NULL if it is malformed. */
static json_t *event_to_json(Reader *reader, Error *error)
{
    static const char *const types[] = {"CREATE", "WRITE", "REMOVE", "RENAME", "CHMOD"};
    const char *type = types[reader_u32(reader) % LENGTH(types)];
    AUTO_FREE char *name = reader_copy_text(reader);
    AUTO_FILE_FACTS FileFacts facts = {0};
    bool has_entry = reader->left > 0 || reader->failed;
    if (has_entry && file_facts_decode(reader, &facts, error) < 0) {
        return NULL;
    }
    return json_pack("{sososo*}", "name", json_from_text(name), "type",
                     json_sprintf("EVENT_TYPE_%s", type), "entry",
                     has_entry ? facts_to_entry(&facts) : NULL);
}

static int read_request(Call *call, const char **path, Buffer *options, Error *error)
{
    static const FieldRule fields[] = {
        {"path", SHAPE_TEXT, false},
        {"recursive", SHAPE_FLAG, false},
        {"includeEntry", SHAPE_FLAG, false},
        {"allowNetworkMounts", SHAPE_FLAG, false},
        {0},
    };
    if (protojson_check(call->body, fields, error) < 0) {
        return -1;
    }
    *path = field_text(call->body, "path") ? field_text(call->body, "path") : "";
    if (field_flag(call->body, "recursive", false)) {
        buffer_add_char(options, WATCH_RECURSIVELY);
    }
    if (field_flag(call->body, "includeEntry", false)) {
        buffer_add_char(options, WATCH_WITH_ENTRIES);
    }
    return 0;
}

static int pass_event(Call *call, Clerk *clerk, Error *error)
{
    AUTO_BUFFER Buffer payload = {0};
    if (clerk_expect(clerk, RECORD_EVENT, &payload, error) < 0) {
        return -1;
    }
    Reader reader = reader_over(payload.data, payload.size);
    json_t *event = event_to_json(&reader, error);
    return event ? rpc_send(call, json_pack("{so}", "filesystem", event), error) : -1;
}

static int stream(Call *call, Error *error)
{
    AUTO_FREE char *account = rpc_account(call);
    Site site = site_in_sandbox(call, account);
    AUTO_CLERK Clerk clerk = CLERK_NONE;
    AUTO_BUFFER Buffer options = {0};
    AUTO_BUFFER Buffer ready = {0};
    const char *path = NULL;
    if (read_request(call, &path, &options, error) < 0 ||
        clerk_start(&site, VERB_WATCH, path, buffer_text(&options), &clerk, error) < 0 ||
        clerk_expect(&clerk, RECORD_DONE, &ready, error) < 0) {
        return -1;
    }
    int result = rpc_send(call, json_pack("{s{}}", "start"), error);
    while (result >= 0) {
        int is_ready = call_wait(call, clerk.errand.output, rpc_keepalive_interval(call), error);
        if (is_ready < 0 || credentials_confirm(call, error) < 0) {
            return -1;
        }
        result = is_ready ? pass_event(call, &clerk, error)
                          : rpc_send(call, json_pack("{s{}}", "keepalive"), error);
    }
    return -1;
}

/* What a tender has passed on of its clerk's output. */
typedef struct {
    Channel tender;
    const int *client; /* as in Site */
    Queue heard;
    size_t total;
} Hearing;

static void hearing_done(Hearing *hearing)
{
    channel_done(&hearing->tender);
    queue_done(&hearing->heard);
}

static int hear_more(Hearing *hearing, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    ChannelEvent event = channel_receive(&hearing->tender, &frame, error);
    if (event == CHANNEL_WAITING && clerk_await(hearing->tender.socket, POLLIN, hearing->client)) {
        return 0;
    }
    if (event != CHANNEL_FRAME || frame.type == TENDER_ENDED || frame.type == MESSAGE_FAILED) {
        return reject(error, STATUS_NOT_FOUND, "the watcher has ended");
    }
    if (frame.type == TENDER_OUTPUT && frame.value == OUTLET_STDOUT) {
        queue_add(&hearing->heard, frame.payload.data, frame.payload.size);
    }
    hearing->total += FRAME_HEADER_SIZE + frame.payload.size;
    return hearing->total > LARGEST_HEARD
               ? reject(error, STATUS_TOO_MANY, "the watcher has too much to say")
               : 0;
}

static int hear_at_least(Hearing *hearing, size_t size, Error *error)
{
    while (queue_size(&hearing->heard) < size) {
        if (hear_more(hearing, error) < 0) {
            return -1;
        }
    }
    return 0;
}

/* Adds what comes before RECORD_DONE to `events`. */
static int hear_events(Hearing *hearing, Roll *events, Error *error)
{
    for (;;) {
        if (hear_at_least(hearing, RECORD_HEADER_SIZE, error) < 0) {
            return -1;
        }
        Reader header = reader_over(queue_front(&hearing->heard), RECORD_HEADER_SIZE);
        uint32_t type = reader_u32(&header);
        size_t size = reader_u32(&header);
        if (hear_at_least(hearing, RECORD_HEADER_SIZE + size, error) < 0) {
            return -1;
        }
        Reader reader = reader_over(queue_front(&hearing->heard) + RECORD_HEADER_SIZE, size);
        if (type != RECORD_EVENT) {
            return type == RECORD_DONE ? 0 : clerk_reject(&reader, error);
        }
        json_t *event = event_to_json(&reader, error);
        if (!event || roll_add(events, event, error) < 0) {
            return -1;
        }
        queue_drop(&hearing->heard, RECORD_HEADER_SIZE + size);
    }
}

static int hear_mark(Hearing *hearing, const char *mark, Error *error)
{
    Queue *heard = &hearing->heard;
    while (hear_at_least(hearing, WATCH_MARK_SIZE, error) == 0) {
        if (memcmp(queue_front(heard), mark, WATCH_MARK_SIZE) == 0) {
            queue_drop(heard, WATCH_MARK_SIZE);
            return 0;
        }
        queue_drop(heard, 1);
    }
    return -1;
}

static int create_watcher(Call *call, Error *error)
{
    AUTO_FREE char *account = rpc_account(call);
    Site site = site_in_sandbox(call, account);
    CLEANUP(command_done) Command command = {0};
    AUTO_BUFFER Buffer options = {0};
    const char *path = NULL;
    buffer_add_char(&options, WATCH_BY_POLLS);
    if (read_request(call, &path, &options, error) < 0 ||
        clerk_make_command(&site, VERB_WATCH, path, options.data, &command, error) < 0) {
        return -1;
    }

    AUTO_FREE char *random = random_hex(RANDOM_PART_SIZE);
    AUTO_JSON json_t *notes = json_pack("{ss}", "watcher", random);
    AUTO_ROLL Roll events = {0};
    CLEANUP(hearing_done) Hearing hearing = {.tender = CONTACT_NONE, .client = &call->wire->socket};
    Launch launch = {&command, .has_input = true, .notes = notes, .watched = call->wire->socket};
    pid_t pid = tender_launch(call->realm, &call->lease, &launch, &hearing.tender, error);
    if (pid < 0 || hear_events(&hearing, &events, error) < 0) {
        return -1;
    }
    return call_reply_json(
        call, STATUS_OK, json_pack("{so}", "watcherId", json_sprintf("%d-%s", pid, random)), error);
}

static bool is_watcher(Channel *tender, const char *random)
{
    AUTO_FRAME Frame answer = {0};
    Error ignored;
    if (tender_order(tender, &(Frame){.type = TENDER_DESCRIBE}, &answer, &ignored) < 0) {
        return false;
    }
    AUTO_JSON json_t *notes = json_loads(buffer_text(&answer.payload), 0, NULL);
    const char *noted = field_text(notes, "watcher");
    return noted && text_equals(noted, random) && !field_flag(notes, "has_ended", true);
}

/* Leaves it listening. */
static int open_watcher(Call *call, Channel *tender, Error *error)
{
    static const FieldRule fields[] = {{"watcherId", SHAPE_TEXT, true}, {0}};
    if (protojson_check(call->body, fields, error) < 0 ||
        lease_refuse_quarantined(call->realm, &call->lease, error) < 0) {
        return -1;
    }
    const char *id = field_text(call->body, "watcherId");
    char *rest = NULL;
    pid_t pid = (pid_t)(strtol(id, &rest, 10) & INT32_MAX);
    bool is_open = tender_open(call->realm, &call->lease, pid, tender, error) == 0;
    if (!is_open && error_status(error) != STATUS_NOT_FOUND) {
        return -1;
    }
    if (*rest != '-' || !is_open || !is_watcher(tender, rest + 1)) {
        return reject(error, STATUS_NOT_FOUND, "watcher with id %.100s not found", id);
    }
    return tender_order(tender, &(Frame){.type = TENDER_LISTEN}, NULL, error);
}

static int poll_watcher(Call *call, Error *error)
{
    CLEANUP(hearing_done) Hearing hearing = {.tender = CONTACT_NONE, .client = &call->wire->socket};
    AUTO_FREE char *mark = random_hex(WATCH_MARK_SIZE / 2);
    AUTO_ROLL Roll events = {0};
    Frame order = {.type = TENDER_INPUT, .payload = {mark, WATCH_MARK_SIZE, 0}};
    if (open_watcher(call, &hearing.tender, error) < 0 ||
        channel_send(hearing.tender.socket, &order, error) < 0 ||
        hear_mark(&hearing, mark, error) < 0 || hear_events(&hearing, &events, error) < 0) {
        return -1;
    }
    return roll_reply(call, "events", &events, error);
}

/* Its end is heard out, so that its tender does not wait for a latecomer. */
static int remove_watcher(Call *call, Error *error)
{
    CLEANUP(hearing_done) Hearing hearing = {.tender = CONTACT_NONE, .client = &call->wire->socket};
    Frame order = {.type = TENDER_SIGNAL, .value = SIGKILL};
    if (open_watcher(call, &hearing.tender, error) < 0 ||
        channel_send(hearing.tender.socket, &order, error) < 0) {
        return -1;
    }
    Error ending;
    hear_at_least(&hearing, SIZE_MAX, &ending);
    return call_reply_json(call, STATUS_OK, json_object(), error);
}

const Operation WATCH_OPERATIONS[] = {
    {"POST", "/filesystem.Filesystem/WatchDir", stream, FOR_RPC_STREAM},
    {"POST", "/filesystem.Filesystem/CreateWatcher", create_watcher, FOR_RPC},
    {"POST", "/filesystem.Filesystem/GetWatcherEvents", poll_watcher, FOR_RPC},
    {"POST", "/filesystem.Filesystem/RemoveWatcher", remove_watcher, FOR_RPC},
    {0},
};
