#include "support.h"

#include <sys/stat.h>

#include "base/memory.h"
#include "base/units.h"
#include "isolation/blueprint.h"

static Buffer encode_example(void)
{
    CLEANUP(blueprint_done) Blueprint blueprint = {.scratch_size = 20 * GIB + 1, .nested = true};
    blueprint.stage = text_copy("/state/running/1");
    layout_add(&blueprint.layout, MOUNT_FILE, "/etc/empty")->text = text_copy("");
    layout_add(&blueprint.layout, MOUNT_SYSTEM, "/run/guest")->source = text_copy("/lib/guest");

    Mount *staged = layout_add(&blueprint.layout, MOUNT_STAGED, "/work");
    staged->mode = S_IFDIR | 0750;
    staged->root = 1;
    list_add(&staged->removed, ".env");
    StandIn link = {text_copy("a/link"), S_IFLNK, 7, 5000000000, text_copy("target")};
    APPEND(staged->stand_ins, staged->stand_in_count, link);

    Buffer payload = {0};
    blueprint_encode(&blueprint, &payload);
    return payload;
}

TEST(a_blueprint_arrives_whole)
{
    AUTO_BUFFER Buffer payload = encode_example();
    CLEANUP(blueprint_done) Blueprint blueprint = {0};
    Error error;
    assert_succeeds(blueprint_decode(&blueprint, &payload, &error), &error);

    assert_string_equal(blueprint.stage, "/state/running/1");
    assert_int_equal(blueprint.scratch_size, 20 * GIB + 1);
    assert_true(blueprint.nested);
    assert_int_equal(blueprint.layout.count, 3);

    const Mount *mounts = blueprint.layout.mounts;
    assert_string_equal(mounts[0].text, "");
    assert_null(mounts[0].source);
    assert_string_equal(mounts[1].source, "/lib/guest");
    assert_null(mounts[1].text);
    assert_int_equal(mounts[2].kind, MOUNT_STAGED);
    assert_string_equal(mounts[2].path, "/work");
    assert_int_equal(mounts[2].mode, S_IFDIR | 0750);
    assert_int_equal(mounts[2].root, 1);
    assert_made(list_join(&mounts[2].removed, ","), ".env");

    assert_int_equal(mounts[2].stand_in_count, 1);
    const StandIn *link = mounts[2].stand_ins;
    assert_string_equal(link->path, "a/link");
    assert_int_equal(link->mode, S_IFLNK);
    assert_int_equal(link->size, 7);
    assert_int_equal(link->modified, 5000000000);
    assert_string_equal(link->target, "target");
}

/* A layout that lost its end could have lost a mask. */
TEST(a_blueprint_that_was_cut_short_is_refused)
{
    AUTO_BUFFER Buffer payload = encode_example();
    while (payload.size > 0) {
        buffer_truncate(&payload, payload.size - 1);
        CLEANUP(blueprint_done) Blueprint blueprint = {0};
        Error error;
        assert_int_equal(blueprint_decode(&blueprint, &payload, &error), -1);
    }
}

TEST(the_deepest_mount_above_a_path_is_found_among_its_neighbours)
{
    static const char *const paths[] = {"/a/b/c", "/a-", "/a", "/a/b-", "/a/a", "/b"};
    CLEANUP(layout_done) Layout layout = {0};
    for (size_t i = 0; i < LENGTH(paths); i++) {
        layout_add(&layout, MOUNT_READ, paths[i]);
    }
    assert_string_equal(layout_find(&layout, "/a/b/c/d")->path, "/a/b/c");
    assert_string_equal(layout_find(&layout, "/a/b/cd")->path, "/a");
    assert_string_equal(layout_find(&layout, "/a-")->path, "/a-");
    assert_null(layout_find(&layout, "/ab"));
    assert_null(layout_find(&layout, "/"));

    layout_add(&layout, MOUNT_READ, "/");
    assert_string_equal(layout_find(&layout, "/ab")->path, "/");
    assert_null(layout_find(&layout, "a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_blueprint_arrives_whole),
        cmocka_unit_test(the_deepest_mount_above_a_path_is_found_among_its_neighbours),
        cmocka_unit_test(a_blueprint_that_was_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
