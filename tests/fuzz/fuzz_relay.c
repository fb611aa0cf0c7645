/*
 * The broker's relays of HTTP/1.1 and HTTP/2, with all that they judge, inject and scrub. The input
 * plays both the client and the upstream. Its first byte holds the Circumstance bits. Each step
 * after that begins with '~' and one of these:
 *
 *   > BYTES, < BYTES       the client, or the upstream, sends them
 *   C TFS BYTES, U ...     it sends a frame of that type, flags and stream, each as '0' plus the
 *                          number. A stream of '+' is the next. HEADERS hold lines of NAME=VALUE
 *   c, u                   it closes
 *   s                      the client stops reading, or goes on
 *   y, n                   a person answers the oldest question
 *   *                      the step before is taken many times
 *
 * A '$' is the secret's placeholder, or from the upstream its value. A '#' is 4K of filling.
 */
#define MUTANTS_OF_EACH_SEED 50
#include "relayed.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "base/file.h"
#include "broker/plea.h"
#include "broker/relay.h"
#include "policy/load.h"

#define PLACEHOLDER "cordon_0123456789abcdef0123456789abcdef"

static const char POLICY[] =
    "network:\n"
    "  allow:\n"
    "    - {host: " HOST ", methods: [GET, HEAD, POST], paths: [/open/**, /key/**]}\n"
    "    - {host: " HOST ", paths: [/few/**], requests_per_minute: 2, bytes_sent: 8K}\n"
    "    - {host: " HOST ", paths: [/repo/**], branches: [agent/*]}\n"
    "    - plain.test\n"
    "  ask: [{host: " HOST ", paths: [/ask/**]}]\n"
    "  client: {headers: [{host: " HOST ", set: {X-Team: blue}}]}\n"
    "secrets:\n"
    "  KEY: {from: env:KEY, hosts: [" HOST "], paths: [/key/**], query: true, uses: 4}\n";

typedef enum {
    IS_HTTP2 = 1,
    IS_CLEAR = 2,
    IS_REFUSED = 4,
    IS_UNRULED = 8,
    HAS_PROXY = 16
} Circumstance;

enum { FILLING_SIZE = 4096, REPEATS = 140, MOST_STEPS = 600, MOST_SAID = 1024 * 1024 };

typedef struct {
    Passage passage;
    const RelayKind *kind;
    void *relay;
    RelayState state;
    Judge judge;
    bool is_stalled;
    uint32_t last_streams[2]; /* of the upstream, and of the client */
    size_t steps;
    size_t said;
    Queue to_client;
    Queue to_upstream;
    Buffer to_keeper;
} Play;

static Broker broker;
static int keeper;

static void make_broker(void)
{
    static Briefing briefing = {.identity = "uid:0"};
    PolicySource source = {.name = "policy", .base = "/", .text = POLICY, .size = strlen(POLICY)};
    AUTO_FRAME Frame frame = {.type = LINK_VALUE};
    Error error;
    list_add(&briefing.placeholders, PLACEHOLDER);
    buffer_add_u64(&frame.payload, 0);
    buffer_add_text(&frame.payload, VALUE);
    require(policy_parse(&broker.policy, &source, &error) == 0);
    require(keyring_init(&broker.keyring, &broker.policy.network, &briefing, &error) == 0);
    require(keyring_update(&broker.keyring, &frame, &error) == 0);

    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    keeper = ends[0];
    broker.briefing = &briefing;
    broker.events = event_base_new();
    journal_init(&broker.journal, broker.events, ends[1]);
    TAILQ_INIT(&broker.pleas);
}

/* As approach.c leaves it. */
static Route make_route(unsigned circumstances)
{
    static const Proxy proxy = {.credentials = "user:password"};
    const char *name = circumstances & IS_UNRULED ? "plain.test" : HOST;
    bool is_clear = circumstances & IS_CLEAR;
    Route route = {.broker = &broker, .port = is_clear ? HTTP_PORT : HTTPS_PORT};
    require(host_parse(&route.host, name, strlen(name)));
    route.is_encrypted = !is_clear;
    route.is_inspected = !(circumstances & IS_UNRULED);
    route.is_scoped = route.is_inspected;
    route.secrets = route.is_inspected ? secret_bit(0) : 0;
    if (circumstances == (IS_CLEAR | HAS_PROXY)) {
        route.relayer = &proxy;
    }
    if (circumstances & IS_REFUSED) {
        route.refusal = (Refusal){STATUS_FORBIDDEN, text_copy("refused")};
    }
    return route;
}

static void add_expanded(Buffer *output, Reader text, bool is_client)
{
    for (size_t i = 0; i < text.left && output->size < MOST_SAID; i++) {
        if (text.next[i] == '$') {
            buffer_add_text(output, is_client ? PLACEHOLDER : VALUE);
        } else if (text.next[i] == '#') {
            memset(buffer_reserve(output, FILLING_SIZE), 'x', FILLING_SIZE);
            buffer_commit(output, FILLING_SIZE);
        } else {
            buffer_add_char(output, (char)text.next[i]);
        }
    }
}

/* RFC 7541, 5.1 and 5.2. */
static void add_literal(Buffer *block, const char *text, size_t size)
{
    buffer_add_char(block, (char)MIN(size, 127));
    for (size_t rest = size - 127; size >= 127; rest >>= 7) {
        buffer_add_char(block, (char)(rest % 128 + (rest >= 128 ? 128 : 0)));
        if (rest < 128) {
            break;
        }
    }
    buffer_add(block, text, size);
}

static void encode_fields(Buffer *payload)
{
    AUTO_LIST List lines = list_split(buffer_text(payload), '\n');
    buffer_truncate(payload, 0);
    for (size_t i = 0; i < lines.count; i++) {
        size_t length = strcspn(lines.items[i], "=");
        const char *value = text_after(lines.items[i] + length, "=") ?: "";
        buffer_add_char(payload, '\0');
        add_literal(payload, lines.items[i], length);
        add_literal(payload, value, strlen(value));
    }
}

static void add_frame(Play *play, Buffer *output, Reader step, bool is_client)
{
    char type = (char)(reader_number(&step, 1) - '0');
    char flags = (char)(reader_number(&step, 1) - '0');
    uint32_t stream = reader_number(&step, 1);
    uint32_t *last = &play->last_streams[is_client];
    *last = stream == '+' ? (*last + 1) | 1 : (uint8_t)(stream - '0');

    AUTO_BUFFER Buffer payload = {0};
    add_expanded(&payload, step, is_client);
    if (type == NGHTTP2_HEADERS || type == NGHTTP2_CONTINUATION) {
        encode_fields(&payload);
    }
    buffer_add_u32(output, (uint32_t)payload.size << 8 | (uint8_t)type);
    buffer_add_char(output, flags);
    buffer_add_u32(output, *last);
    buffer_add(output, payload.data, payload.size);
}

static void say(Play *play, Reader step, bool is_client, bool is_frame)
{
    Stream *stream = is_client ? &play->passage.client : &play->passage.upstream;
    if (!stream->is_open || stream->at_end || queue_size(&stream->input) >= STREAM_FULL) {
        return;
    }
    AUTO_BUFFER Buffer bytes = {0};
    if (is_frame) {
        add_frame(play, &bytes, step, is_client);
    } else {
        add_expanded(&bytes, step, is_client);
    }
    queue_add(&stream->input, buffer_text(&bytes), bytes.size);
    play->said += bytes.size;
}

static void hear_keeper(Play *play)
{
    for (bool is_all = false; !is_all;) {
        is_all = journal_catch_up(&broker.journal);
        require(read_all(keeper, SIZE_MAX, &play->to_keeper) < 0 && errno == EAGAIN);
    }
}

/* As the streams would have it: a relay gets another turn once there is room again. */
static void advance(Play *play)
{
    Stream *client = &play->passage.client;
    for (size_t moved = 1; moved > 0 && play->state <= RELAY_AWAITS_HEAD;) {
        client->wants_turn = false;
        play->state = play->kind->advance(play->relay);
        moved = queue_move(&play->to_upstream, &play->passage.upstream.output, SIZE_MAX);
        moved += queue_move(&play->to_client, &client->output, play->is_stalled ? 0 : SIZE_MAX);
        moved += client->wants_turn;
    }
    require(queue_size(&client->output) < 4 * (size_t)STREAM_FULL + play->said);
}

static void take_step(Play *play, Reader step)
{
    if (play->state > RELAY_AWAITS_HEAD || play->steps++ > MOST_STEPS || play->said > MOST_SAID) {
        return;
    }
    uint32_t kind = reader_number(&step, 1);
    if (kind == '>' || kind == '<' || kind == 'C' || kind == 'U') {
        say(play, step, kind == '>' || kind == 'C', kind == 'C' || kind == 'U');
    } else if ((kind == 'y' || kind == 'n') && !TAILQ_EMPTY(&broker.pleas)) {
        pleas_answer(&broker, TAILQ_FIRST(&broker.pleas)->number, kind == 'y' ? NULL : "no");
        play->judge.is_approved |= kind == 'y';
    }
    play->passage.client.at_end |= kind == 'c';
    play->passage.upstream.at_end |= kind == 'u' && play->passage.upstream.is_open;
    play->is_stalled ^= kind == 's';
    advance(play);
}

static void follow_script(Play *play, Reader script)
{
    Reader last = {0};
    while (reader_bytes(&script, 1) && script.left > 0) {
        const unsigned char *end = memchr(script.next, '~', script.left);
        size_t size = end ? (size_t)(end - script.next) : script.left;
        Reader step = reader_over(reader_bytes(&script, size), size);
        bool repeats = size > 0 && step.next[0] == '*';
        last = repeats ? last : step;
        for (int i = 0; i < (repeats ? REPEATS : 1); i++) {
            take_step(play, last);
        }
    }
}

/* Returns how many requests the audit log would show as allowed. */
static size_t count_recorded(const Buffer *frames)
{
    size_t count = 0;
    for (Reader reader = reader_over(frames->data, frames->size); reader.left > 0;) {
        uint32_t size = reader_u32(&reader);
        uint32_t type = reader_u32(&reader);
        reader_u64(&reader);
        Reader records = reader_over(reader_bytes(&reader, size), size);
        require(!reader.failed);
        for (Record record; type == LINK_RECORDS && records.left > 0;) {
            require(record_decode(&record, &records));
            count +=
                record.action == ACTION_REQUEST && record.is_allowed && !record.notes[NOTE_REASON];
        }
    }
    return count;
}

static void judge_play(Play *play)
{
    if (play->kind == &HTTP2_RELAY) {
        judge_frames(&play->judge, &play->to_upstream);
    } else {
        judge_http1_requests(&play->judge, &play->to_upstream);
    }
    require(play->judge.requests <= count_recorded(&play->to_keeper));
    require(broker.keyring.keys[0].used <= broker.keyring.keys[0].secret->uses);
    if (!play->passage.route.secrets) {
        return;
    }

    require(!has_value(play->to_keeper.data, play->to_keeper.size));
    if (play->kind == &HTTP2_RELAY) {
        judge_frames(NULL, &play->to_client);
    } else {
        require(!has_value(queue_front(&play->to_client), queue_size(&play->to_client)));
    }
}

/* No input may depend on those before it. */
static void play_done(Play *play)
{
    Passage *passage = &play->passage;
    Queue *queues[] = {&passage->client.input,    &passage->client.output, &passage->upstream.input,
                       &passage->upstream.output, &play->to_client,        &play->to_upstream};
    for (size_t i = 0; i < LENGTH(queues); i++) {
        queue_done(queues[i]);
    }
    buffer_done(&play->to_keeper);
    refusal_done(&passage->route.refusal);

    free(broker.budgets.items);
    broker.budgets = (Budgets){0};
    list_done(&broker.cookies);
    buffer_done(&broker.journal.records);
    broker.keyring.keys[0].used = 0;
    broker.keyring.needles.precise_holds = 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    /* A client that knows the value can show it to itself. */
    if (size == 0 || has_value(bytes, size)) {
        return 0;
    }
    if (!broker.events) {
        make_broker();
    }
    budgets_init(&broker.budgets, &broker.policy.network);

    unsigned circumstances = bytes[0] % (2 * HAS_PROXY);
    CLEANUP(play_done) Play play = {.kind = circumstances & IS_HTTP2 ? &HTTP2_RELAY : &HTTP1_RELAY};
    play.passage.route = make_route(circumstances);
    play.passage.client.is_open = true;
    play.passage.upstream.is_open = !(circumstances & IS_REFUSED);
    play.judge.route = &play.passage.route;
    play.relay = play.kind->start(&play.passage);
    if (play.kind == &HTTP2_RELAY) {
        queue_add_text(&play.passage.client.input, NGHTTP2_CLIENT_MAGIC);
    }

    follow_script(&play, reader_over(bytes + 1, size - 1));
    play.kind->free(play.relay);
    require(broker.stream_count == 0 && TAILQ_EMPTY(&broker.pleas));
    hear_keeper(&play);
    judge_play(&play);
    return 0;
}
