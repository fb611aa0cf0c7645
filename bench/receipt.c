/*
 * The most memory that a worker can make one transfer take. For each shape of list, a mock worker
 * sends the longest that is accepted, in place of an earlier one that is as long.
 *
 *   ninja -C build measure-receipt && CORDON_HOME=$(mktemp -d) build/measure-receipt
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/process.h"
#include "base/text.h"
#include "branch/foreign.h"
#include "cargo/receipt.h"
#include "fleet/answers.h"
#include "layers/store.h"

typedef struct {
    const char *name;
    size_t chunks;
    int name_length;
    bool has_attribute;
} Shape;

static const Shape SHAPES[] = {
    {"files with a chunk each", 1, 57, false},
    {"files with a chunk and an attribute each", 1, 41, true},
    {"files with 3 chunks each", 3, 8, false},
    {"files with 33 chunks each", 33, 8, false},
    {"files with 1,025 chunks each", 1025, 8, false},
};

static void encode_file(const Shape *shape, size_t number, char generation, Buffer *nodes)
{
    CLEANUP(node_done) Node node = {.kind = NODE_FILE};
    node.path = text_format("%0*zu", shape->name_length, number);
    if (shape->has_attribute) {
        buffer_add_terminated(&node.attributes, "user.a");
        buffer_add_field(&node.attributes, "value", strlen("value"));
    }
    for (size_t i = 0; i < shape->chunks; i++) {
        Piece piece = {.size = 1};
        snprintf((char *)piece.hash.bytes, HASH_SIZE, "%c %zu %zu", generation, number, i);
        pieces_add(&node.pieces, piece);
    }
    node_encode(&node, nodes);
}

static Buffer make_list(const Shape *shape, char generation)
{
    Buffer nodes = {0};
    node_encode(&(Node){.path = "", .kind = NODE_DIRECTORY}, &nodes);
    size_t fitting = nodes.size;
    for (size_t i = 1; i < MOST_FILES_FROM_WORKER && nodes.size <= LARGEST_LIST_FROM_WORKER; i++) {
        encode_file(shape, i, generation, &nodes);
        fitting = nodes.size <= LARGEST_LIST_FROM_WORKER ? nodes.size : fitting;
    }
    buffer_truncate(&nodes, fitting);
    return nodes;
}

/* The receiver is past its peak once it asks for chunks. */
static int play_worker(const State *state, const Shape *shape, const SandboxId *earlier,
                       Chute *chute, Error *error)
{
    AUTO_BUFFER Buffer before = make_list(shape, 'a');
    AUTO_BUFFER Buffer nodes = make_list(shape, 'b');
    AUTO_BUFFER Buffer bytes = {0};
    buffer_add_u64(&bytes, nodes.size);
    if (foreign_write(state, earlier->text, &before, error) < 0 ||
        chute_write(chute, bytes.data, bytes.size, error) < 0 ||
        chute_write(chute, nodes.data, nodes.size, error) < 0 || chute_flush(chute, error) < 0) {
        return -1;
    }
    return chute_read(chute, 1, &bytes, error);
}

static int measure(const State *state, const Shape *shape, Error *error)
{
    SandboxId earlier;
    AUTO_CLOSE int tree = layer_create(state, &earlier, error);
    int ends[2];
    if (tree < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return fail_errno(error, "cannot begin");
    }
    pid_t child = process_fork_dependent();
    CLEANUP(channel_done) Channel channel = answers_channel(ends[child == 0]);
    AUTO_CHUTE Chute chute = {&channel, .patience = HOUR};
    close(ends[child != 0]);
    if (child == 0) {
        Receipt receipt = {state, PART_SYSTEM, true, 1024 * GIB, .earlier = earlier.text};
        receipt_take(&receipt, &chute, &(SandboxId){0}, error);
        fprintf(stderr, "the receiver: %s\n", error->message);
        _exit(EXIT_FAILURE);
    }

    int result = play_worker(state, shape, &earlier, &chute, error);
    struct rusage usage;
    kill(child, SIGKILL);
    wait4(child, NULL, 0, &usage);
    printf("%s: %ld MiB\n", shape->name, usage.ru_maxrss / 1024);
    return result;
}

int main(void)
{
    AUTO_STATE State state = {0};
    Error error;
    int result = getenv("CORDON_HOME") ? state_open(&state, &error)
                                       : fail(&error, "set CORDON_HOME to an empty directory");
    for (size_t i = 0; result == 0 && i < LENGTH(SHAPES); i++) {
        result = measure(&state, &SHAPES[i], &error);
    }
    if (result < 0) {
        fprintf(stderr, "%s\n", error.message);
    }
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
