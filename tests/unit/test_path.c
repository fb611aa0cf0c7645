#include "support.h"

#include <string.h>

#include "base/path.h"
#include "base/sorted.h"

static const char *const PIECES[] = {"/", "/", "a", "b", ".", "..", "-", " ", NULL};

TEST(joining_adds_one_slash)
{
    assert_made(path_join("a", "b"), "a/b");
    assert_made(path_join("/", "b"), "/b");
    assert_made(path_join("", "b"), "b");
    assert_made(path_join("a", ""), "a");
}

TEST(absolute_paths_are_normal)
{
    assert_made(path_absolute("/base", "x/./y//"), "/base/x/y");
    assert_made(path_absolute("/base", "/x"), "/x");
    assert_made(path_absolute("/base/deep", "../x"), "/base/x");
    assert_made(path_absolute("/base", "../../.."), "/");
    assert_made(path_absolute("/base", "..."), "/base/...");
}

TEST(any_absolute_path_agrees_with_realpath)
{
    AUTO_BUFFER Buffer script = {0};
    AUTO_BUFFER Buffer expected = {0};
    buffer_add_text(&script, "realpath --no-symlinks --canonicalize-missing --");
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        AUTO_FREE char *path = random_text(PIECES, 12);
        AUTO_FREE char *absolute = path_absolute("/", path);
        buffer_format(&script, " '/./%s'", path);
        buffer_format(&expected, "%s\n", absolute);
    }
    assert_made(shell_output(script.data), expected.data);
}

TEST(parent_and_name_split_a_path)
{
    assert_made(path_parent("/a/b"), "/a");
    assert_made(path_parent("/a"), "/");
    assert_made(path_parent("a"), "");
    assert_string_equal(path_name("/a/b"), "b");
    assert_string_equal(path_name("b"), "b");
}

TEST(below_means_whole_components)
{
    assert_string_equal(path_below("/a/b/c", "/a"), "b/c");
    assert_string_equal(path_below("/a", "/a"), "");
    assert_string_equal(path_below("/a", "/"), "a");
    assert_string_equal(path_below("a/b", ""), "a/b");
    assert_null(path_below("/ab", "/a"));
    assert_null(path_below("/a", "/a/b"));
}

TEST(a_directory_is_followed_by_its_contents)
{
    AUTO_LIST List paths = list_split("a.txt a/z b a a-b a/b/c \xc3\xa9", ' ');
    list_sort_paths(&paths);
    assert_made(list_join(&paths, " "), "a a/b/c a/z a-b a.txt b \xc3\xa9");
}

TEST(within_agrees_with_below_for_any_list)
{
    int found = 0;
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        AUTO_FREE char *text = random_text(PIECES, 6);
        AUTO_FREE char *path = path_absolute("/", text);
        AUTO_LIST List directories = {0};
        bool is_below_one = false;
        for (int i = 0; i < 4; i++) {
            AUTO_FREE char *other = random_text(PIECES, 3);
            list_adopt(&directories, path_absolute("/", other));
            is_below_one = is_below_one || path_below(path, directories.items[i]);
        }

        list_sort(&directories);
        assert_int_equal(path_is_within(path, &directories), is_below_one);
        found += is_below_one;
    }
    assert_in_range(found, 1, PROPERTY_ROUNDS - 1);
}

TEST(wildcards_stay_within_a_component)
{
    assert_true(path_matches("*.pem", "key.pem"));
    assert_true(path_matches("*", ".hidden"));
    assert_true(path_matches("a/?/[x-z]", "a/b/y"));
    assert_false(path_matches("*.pem", "a/key.pem"));
    assert_false(path_matches("a?b", "a/b"));
    assert_false(path_matches("a", "a/b"));
}

TEST(two_stars_stand_for_any_number_of_components)
{
    assert_true(path_matches("**/key", "key"));
    assert_true(path_matches("a/**/b/c", "a/b/b/x/b/c"));
    assert_false(path_matches("a/**/b", "a/b/c"));

    /* A matcher that retried every star would not finish this. */
    AUTO_BUFFER Buffer pattern = {0};
    AUTO_BUFFER Buffer path = {0};
    for (int i = 0; i < 50; i++) {
        buffer_add_text(&pattern, "**/a/");
        buffer_add_text(&path, "a/a/a/");
    }
    buffer_add_text(&pattern, "b");
    assert_false(path_matches(pattern.data, path.data));
}

TEST(a_tilde_alone_or_before_a_slash_is_the_home)
{
    assert_made(path_from_home("/home/a", "~"), "/home/a");
    assert_made(path_from_home("/home/a", "~/b"), "/home/a/b");
    assert_made(path_from_home("/home/a", "~b"), "~b");
    assert_made(path_from_home(NULL, "~/b"), "~/b");
}

TEST(a_descriptor_is_named_by_digits_alone)
{
    assert_int_equal(path_descriptor("/dev/stderr", NULL), 2);
    assert_int_equal(path_descriptor("/proc/self/fd/17", NULL), 17);
    const char *const others[] = {"/dev/fd/",   "/dev/fd/+1",         "/dev/fd/1x",
                                  "/dev/fd/1/", "/dev/fd/4294967297", "/proc/1/fd/1"};
    for (size_t i = 0; i < LENGTH(others); i++) {
        assert_int_equal(path_descriptor(others[i], NULL), -1);
    }

    const char *rest = NULL;
    assert_int_equal(path_descriptor("/dev/fd/3/name", &rest), 3);
    assert_string_equal(rest, "/name");
}

/* "-" and "." sort between a directory and what it holds. */
TEST(a_sorted_list_holds_what_any_list_would)
{
    static const char *const paths[] = {"/a/b/c", "/a-", "/b", "/a.x/y", "/a/b-", "/ab", "/c/d"};
    static const char *const places[] = {"", "/", "/a", "/a/b", "/a.x", "/b", "/b/c", "/c", "/d"};
    AUTO_LIST List sorted = {0};
    for (size_t i = 0; i < LENGTH(paths); i++) {
        for (size_t j = 0; j < LENGTH(places); j++) {
            assert_int_equal(sorted_holds_any(places[j], &sorted),
                             path_holds_any(places[j], &sorted));
        }
        sorted_add(&sorted, paths[i]);
    }
    assert_made(list_join(&sorted, " "), "/a- /a.x/y /a/b- /a/b/c /ab /b /c/d");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(joining_adds_one_slash),
        cmocka_unit_test(a_sorted_list_holds_what_any_list_would),
        cmocka_unit_test(absolute_paths_are_normal),
        cmocka_unit_test(any_absolute_path_agrees_with_realpath),
        cmocka_unit_test(parent_and_name_split_a_path),
        cmocka_unit_test(below_means_whole_components),
        cmocka_unit_test(a_directory_is_followed_by_its_contents),
        cmocka_unit_test(within_agrees_with_below_for_any_list),
        cmocka_unit_test(wildcards_stay_within_a_component),
        cmocka_unit_test(two_stars_stand_for_any_number_of_components),
        cmocka_unit_test(a_tilde_alone_or_before_a_slash_is_the_home),
        cmocka_unit_test(a_descriptor_is_named_by_digits_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
