/* Trees on their way between machines, from honest senders and from others. */
#include "cargo_rig.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/owners.h"
#include "branch/foreign.h"
#include "cargo/stowage.h"
#include "channel/messages.h"
#include "fleet/answers.h"
#include "layers/store.h"
#include "portable/inventory.h"
#include "portable/planter.h"

#define ROOM MIB
#define DESCRIBE                                                                                   \
    "find . -printf '%p %y %m %U:%G %n %l %T@\\n' | sort; find . -type f | sort | xargs cksum"

static char *read_attribute(const SandboxId *layer, const char *path, const char *name)
{
    AUTO_FREE char *whole = text_format("%s/layers/%s/upper/%s", state.path, layer->text, path);
    char value[32] = "";
    return lgetxattr(whole, name, value, sizeof value - 1) < 0 ? text_copy("none")
                                                               : text_copy(value);
}

static void set_attribute(const SandboxId *layer, const char *path, const char *name)
{
    AUTO_FREE char *whole = text_format("%s/layers/%s/upper/%s", state.path, layer->text, path);
    assert_int_equal(lsetxattr(whole, name, "y", 1, 0), 0);
}

TEST(a_foreign_layer_is_tame_and_yet_gives_back_all_that_it_was_sent)
{
    SandboxId source = make_layer(
        "mkdir closed remade; echo tool >closed/tool; echo same >one; ln one two; echo same >three;"
        "ln -s /etc/shadow link; mkfifo pipe; mknod gone c 0 0; truncate -s 1G holes;"
        "seq 500000 >large; cat large >again;"
        "test $(id -u) != 0 || chown 1000:50 closed/tool one;"
        "chmod 6711 closed/tool; chmod 1500 closed; chmod 440 one");
    set_attribute(&source, "remade", OPAQUE_ATTRIBUTE);
    set_attribute(&source, "large", "user.note");
    set_attribute(&source, "large", OVERLAY_ATTRIBUTES "metacopy");

    SandboxId foreign = carry(&source, true, NULL);
    assert_true(layer_is_foreign(&state, foreign.text));
    assert_made(in_layer(&foreign, "find . -perm /7000 -o ! -uid $(id -u); cat closed/tool"),
                "tool\n");
    assert_made(read_attribute(&foreign, "large", "user.note"), "none");

    SandboxId back = carry(&foreign, false, NULL);
    free(in_layer(
        &source,
        "test $(stat -c %s holes) = 1073741824; truncate -s 0 holes; touch -d @0 holes gone"));
    free(in_layer(&back, "test $(stat -c %s.%b holes) = 1073741824.0 && truncate -s 0 holes; touch "
                         "-d @0 holes gone"));
    AUTO_FREE char *expected = in_layer(&source, "chmod 600 gone;" DESCRIBE);
    assert_made(in_layer(&back, "chmod 600 gone;" DESCRIBE), expected);
    assert_made(read_attribute(&back, "large", "user.note"), "y");
    assert_made(read_attribute(&back, "remade", OPAQUE_ATTRIBUTE), "y");
    assert_made(read_attribute(&back, "large", OVERLAY_ATTRIBUTES "metacopy"), "none");
}

/* The list of files, and no contents. */
static void send_list_alone(Chute *chute, const void *layer)
{
    Error ignored;
    AUTO_CLOSE int file = open("packed", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    AUTO_CHUTE Chute packed = {.file = file};
    AUTO_BUFFER Buffer bytes = {0};
    send_layer(&packed, layer);
    lseek(file, 0, SEEK_SET);
    chute_read(&packed, sizeof(uint64_t), &bytes, &ignored);
    chute_write(chute, bytes.data, bytes.size, &ignored);
    Reader reader = reader_over(bytes.data, bytes.size);
    chute_read(&packed, reader_u64(&reader), &bytes, &ignored);
    chute_write(chute, bytes.data, bytes.size, &ignored);
    chute_flush(chute, &ignored);
    chute_read(chute, 1, &bytes, &ignored);
}

TEST(contents_that_the_receiver_has_are_not_sent_again)
{
    SandboxId source = make_layer("seq 500000 >large; echo small >small");
    SandboxId first = carry(&source, true, NULL);
    Receipt receipt = {&state, PART_SYSTEM, true, 0, .earlier = first.text};
    SandboxId layer;
    Error error;
    assert_int_equal(receive_from(send_list_alone, &source, &receipt, MINUTE, &layer, &error), 0);
    assert_int_equal(count_layers(), 2);

    free(in_layer(&source, "mv large moved"));
    assert_int_equal(receive_from(send_list_alone, &source, &receipt, MINUTE, &layer, &error), 1);
    assert_made(in_layer(&layer, "seq 500000 | cmp - moved; stat -c '%n %h' *"),
                "moved 1\nsmall 2\n");

    free(in_layer(&source, "echo other >small"));
    assert_int_equal(receive_from(send_list_alone, &source, &receipt, MINUTE, &layer, &error), -1);
    layer = carry(&source, true, first.text);
    assert_made(in_layer(&layer, "cat small"), "other\n");
    assert_made(in_layer(&first, "cat small"), "small\n");
}

typedef struct {
    const char *refusal; /* NULL if it is taken */
    Node nodes[2];       /* after the top */
    const char *contents;
    size_t repeats; /* of the first node's piece */
    const char *attribute;
} Forgery;

static void send_forgery(Chute *chute, const void *context)
{
    const Forgery *forgery = context;
    AUTO_BUFFER Buffer nodes = {0};
    node_encode(&(Node){.path = "", .kind = NODE_DIRECTORY}, &nodes);
    for (size_t i = 0; i < LENGTH(forgery->nodes) && forgery->nodes[i].path; i++) {
        Node node = forgery->nodes[i];
        for (size_t j = 0; i == 0 && j < forgery->repeats; j++) {
            pieces_add(&node.pieces, (Piece){4, hash_of("true", 4)});
        }
        if (forgery->attribute) {
            buffer_add_terminated(&node.attributes, forgery->attribute);
            buffer_add_field(&node.attributes, "y", 1);
        }
        node_encode(&node, &nodes);
    }

    AUTO_BUFFER Buffer bytes = {0};
    Error ignored;
    buffer_add_u64(&bytes, nodes.size);
    buffer_add(&bytes, nodes.data, nodes.size);
    buffer_add_text(&bytes, forgery->contents ? forgery->contents : "");
    chute_write(chute, bytes.data, bytes.size, &ignored);
    chute_flush(chute, &ignored);
    chute_read(chute, 1, &bytes, &ignored);
}

static void expect_refusal(Sender *send, const void *context, Nanoseconds patience,
                           const char *refusal)
{
    Receipt receipt = {&state, PART_SYSTEM, true, ROOM, .earlier = NULL};
    SandboxId layer;
    Error error;
    assert_int_equal(receive_from(send, context, &receipt, patience, &layer, &error), -1);
    assert_contains(error.message, refusal);
    assert_true(error.number >= 0);
    assert_int_equal(count_layers(), 0);
}

#define FILE_AT(name)                                                                              \
    {                                                                                              \
        .path = (name), .kind = NODE_FILE, .mode = 06777                                           \
    }

TEST(a_forged_tree_leaves_nothing)
{
    static const Forgery forgeries[] = {
        {"leads outside", .nodes = {FILE_AT("../../../escaped")}},
        {"leads outside", .nodes = {FILE_AT("/escaped")}},
        {"lies in no directory",
         .nodes = {{.path = "a", .kind = NODE_SYMBOLIC_LINK, .target = "../../.."},
                   FILE_AT("a/escaped")}},
        {"hard link to no file",
         .nodes = {{.path = "a", .kind = NODE_HARD_LINK, .target = "../../../locks"}}},
        {"a file of its kind", .nodes = {{.path = "device", .kind = (NodeKind)'c'}}},
        {"may have the attribute", {FILE_AT("a")}, .attribute = OVERLAY_ATTRIBUTES "redirect"},
        {"may have the attribute", {FILE_AT("a")}, .attribute = "trusted.overlay.opaque"},
        {"hash of a chunk is wrong", {FILE_AT("a")}, "lies", .repeats = 1},
        {"cut off", {FILE_AT("a")}, "tr", .repeats = 1},
        {"disk limit", {FILE_AT("a")}, "true", .repeats = ROOM / 4096},
        {"too long", {FILE_AT("a")}, "true", .repeats = ROOM / 32},
    };
    for (size_t i = 0; i < LENGTH(forgeries); i++) {
        expect_refusal(send_forgery, &forgeries[i], MINUTE, forgeries[i].refusal);
    }
    assert_made(shell_output("find . -name escaped"), "");

    Forgery fair = {NULL, {FILE_AT("a")}, "true", 2, "security.capability"};
    Receipt receipt = {&state, PART_SYSTEM, true, ROOM, .earlier = NULL};
    SandboxId layer;
    Error error;
    assert_int_equal(receive_from(send_forgery, &fair, &receipt, MINUTE, &layer, &error), 1);
    assert_made(in_layer(&layer, "cat a; stat -c ' %a' a"), "truetrue 777\n");
    assert_made(read_attribute(&layer, "a", "security.capability"), "none");
}

static void send_many_names(Chute *chute, const void *context)
{
    (void)context;
    AUTO_BUFFER Buffer nodes = {0};
    AUTO_BUFFER Buffer size = {0};
    Error ignored;
    node_encode(&(Node){.path = "", .kind = NODE_DIRECTORY}, &nodes);
    for (int i = 0; i < 5000; i++) {
        AUTO_FREE char *path = text_format("%04d", i);
        node_encode(&(Node){.path = path, .kind = NODE_DELETION}, &nodes);
    }
    buffer_add_u64(&size, nodes.size);
    chute_write(chute, size.data, size.size, &ignored);
    chute_write(chute, nodes.data, nodes.size, &ignored);
    chute_flush(chute, &ignored);
}

static void send_frame(Chute *chute, const void *frame)
{
    Error ignored;
    channel_send(chute->channel->socket, frame, &ignored);
}

static void send_nothing(Chute *chute, const void *context)
{
    (void)chute;
    (void)context;
    pause();
}

static void send_crumbs(Chute *chute, const void *context)
{
    (void)context;
    AUTO_BUFFER Buffer size = {0};
    Error ignored;
    buffer_add_u64(&size, ROOM);
    chute_write(chute, size.data, size.size, &ignored);
    while (chute_write(chute, "", 1, &ignored) == 0 && chute_flush(chute, &ignored) == 0) {
    }
}

TEST(a_sender_is_bounded_in_names_frames_and_time)
{
    Buffer text = {.data = "no zstd", .size = strlen("no zstd")};
    expect_refusal(send_many_names, NULL, MINUTE, "more than 4096 files");
    expect_refusal(send_frame, &(Frame){.type = CHUTE_FRAME, .value = UINT32_MAX}, MINUTE,
                   "malformed");
    expect_refusal(send_frame, &(Frame){.type = VERB_DONE, .value = 1}, MINUTE, "malformed");
    expect_refusal(send_frame, &(Frame){CHUTE_FRAME, 0, 8, .payload = text}, MINUTE,
                   "does not expand");
    expect_refusal(send_frame, &(Frame){MESSAGE_FAILED, 0, (uint32_t)-200, .payload = text}, MINUTE,
                   "no zstd");
    expect_refusal(send_nothing, NULL, 20 * MILLISECOND, "stalled");
    expect_refusal(send_crumbs, NULL, 200 * MILLISECOND, "too slow");
}

static void announce_list(Chute *chute, const void *size)
{
    AUTO_BUFFER Buffer bytes = {0};
    Error ignored;
    buffer_add_u64(&bytes, *(const uint64_t *)size);
    chute_write(chute, bytes.data, bytes.size, &ignored);
    chute_flush(chute, &ignored);
}

static int deny_memory(const void *context, Error *error)
{
    (void)context;
    return fail(error, "not its turn");
}

TEST(a_long_list_waits_for_its_turn_and_the_earlier_one_counts)
{
    SandboxId layer = make_layer("true");
    SandboxId earlier = carry(&layer, true, NULL);
    Receipt receipt = {&state, PART_SYSTEM, true, GIB, .await_memory = deny_memory};
    uint64_t size = LONG_LIST;
    Error error;
    assert_int_equal(receive_from(announce_list, &size, &receipt, MINUTE, &layer, &error), -1);
    assert_contains(error.message, "cut off");

    receipt.earlier = earlier.text;
    assert_int_equal(receive_from(announce_list, &size, &receipt, MINUTE, &layer, &error), -1);
    assert_contains(error.message, "not its turn");
}

TEST(a_list_past_the_limit_is_refused_before_it_is_read)
{
    Receipt receipt = {&state, PART_SYSTEM, true, .room = GIB};
    uint64_t size = LARGEST_LIST_FROM_WORKER;
    SandboxId layer;
    Error error;
    assert_int_equal(receive_from(announce_list, &size, &receipt, MINUTE, &layer, &error), -1);
    assert_contains(error.message, "cut off");

    size++;
    assert_int_equal(receive_from(announce_list, &size, &receipt, MINUTE, &layer, &error), -1);
    assert_contains(error.message, "too long: it may take 128");
}

TEST(long_links_and_crooked_holes_count_as_the_blocks_that_they_take)
{
    Piece pieces[] = {{.size = 4095}, {2, hash_of("ab", 2)}};
    AUTO_FREE char *target = text_format("%060d", 0);
    Node nodes[] = {
        {.kind = NODE_SYMBOLIC_LINK, .target = target + 1},
        {.kind = NODE_SYMBOLIC_LINK, .target = target},
        {.kind = NODE_FILE, .pieces = {.items = pieces, .count = LENGTH(pieces)}},
    };
    for (size_t i = 0; i < LENGTH(nodes); i++) {
        assert_int_equal(planter_count_blocks(&(Inventory){&nodes[i], 1}, 4096), i);
    }
}

TEST(a_chute_ends_at_its_deadline_however_much_time_its_bytes_have_earned)
{
    int ends[2];
    Error error;
    AUTO_BUFFER Buffer bytes = {0};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    CLEANUP(channel_done) Channel near_end = answers_channel(ends[0]);
    CLEANUP(channel_done) Channel far_end = answers_channel(ends[1]);
    AUTO_CHUTE Chute sender = {&far_end, .patience = HOUR};
    AUTO_CHUTE Chute chute = {&near_end, .patience = HOUR, .deadline = clock_steady() + HOUR};
    for (int result = 0; result >= -1; result--) {
        assert_succeeds(chute_write(&sender, "x", 1, &error), &error);
        assert_succeeds(chute_flush(&sender, &error), &error);
        assert_int_equal(chute_read(&chute, 1, &bytes, &error), result);
        chute.deadline = clock_steady();
    }
    assert_contains(error.message, "too slow");
}

static void expect_sample_tool(const SandboxId *layer)
{
    Error error;
    CLEANUP(inventory_done) Inventory inventory = {0};
    assert_succeeds(foreign_read(&state, layer->text, &inventory, &error), &error);
    const Node *tool = inventory_find(&inventory, "tool");
    assert_made(text_format("%o %u:%u", tool->mode, tool->owner, tool->group), "4750 1000:50");
}

/* A user with subordinate IDs gets the file under one of those, and could not read it. */
static int claim_tool(void *layer, Error *error)
{
    AUTO_FREE char *path =
        text_format("%s/layers/%s/upper/tool", state.path, ((SandboxId *)layer)->text);
    return chown(path, getuid(), getgid()) < 0 ? fail_errno(error, "cannot claim %s", path) : 0;
}

TEST(format_1_of_a_layers_object_and_of_an_inventory_still_opens)
{
    Error error;
    SandboxId layer = sandbox_id_new();
    shell("cp \"$FORMATS/layer-1\" object");
    AUTO_CLOSE int file = open("object", O_RDONLY | O_CLOEXEC);
    Receipt receipt = {&state, PART_SYSTEM, .is_foreign = true};
    assert_succeeds(stowage_unpack(&receipt, file, layer.text, &error), &error);
    expect_sample_tool(&layer);
    free(in_layer(&layer, "cp -f \"$FORMATS/inventory-1\" ../inventory"));
    expect_sample_tool(&layer);

    SandboxId back = carry(&layer, false, NULL);
    assert_succeeds(owners_run(claim_tool, &back, &error), &error);
    assert_made(in_layer(&back, "stat -c '%n %F' *; stat -c '%h %s %Y' tool holes; cat link"),
                "gone character special file\nholes regular file\nlink symbolic link\n"
                "pipe fifo\nremade directory\ntool regular file\ntwin regular file\n"
                "2 5 1000000000\n1 1048576 1000000000\ntool\n");
    assert_made(read_attribute(&back, "tool", "user.note"), "y");
    assert_made(read_attribute(&back, "remade", OPAQUE_ATTRIBUTE), "y");

    free(in_layer(&layer, "sed -i '1s/ 1$/ 2/' ../inventory"));
    CLEANUP(inventory_done) Inventory later = {0};
    assert_int_equal(foreign_read(&state, layer.text, &later, &error), -1);
    assert_contains(error.message, "a later Cordon");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cargo_test(a_foreign_layer_is_tame_and_yet_gives_back_all_that_it_was_sent),
        cargo_test(contents_that_the_receiver_has_are_not_sent_again),
        cargo_test(a_forged_tree_leaves_nothing),
        cargo_test(a_sender_is_bounded_in_names_frames_and_time),
        cargo_test(a_long_list_waits_for_its_turn_and_the_earlier_one_counts),
        cargo_test(a_list_past_the_limit_is_refused_before_it_is_read),
        cargo_test(long_links_and_crooked_holes_count_as_the_blocks_that_they_take),
        cargo_test(a_chute_ends_at_its_deadline_however_much_time_its_bytes_have_earned),
        cargo_test(format_1_of_a_layers_object_and_of_an_inventory_still_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
