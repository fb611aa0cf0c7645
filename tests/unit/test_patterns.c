#include "support.h"

#include <string.h>

#include "base/path.h"
#include "plan/patterns.h"

static bool covers(const char *pattern, const char *path, bool is_directory)
{
    AUTO_LIST List patterns = list_split(pattern, '\n');
    AUTO_FREE char *absolute = path_absolute("/work", path);
    Candidate candidate = {.workspace = "/work", .path = absolute, .is_directory = is_directory};
    return patterns_cover(&patterns, &candidate);
}

static bool reaches_into(const char *pattern, const char *path)
{
    AUTO_LIST List patterns = list_split(pattern, '\n');
    AUTO_FREE char *absolute = path_absolute("/work", path);
    Candidate candidate = {.workspace = "/work", .path = absolute, .is_directory = true};
    return patterns_reach_into(&patterns, &candidate);
}

static char *random_path(const char *const *names, uint32_t name_count)
{
    AUTO_LIST List components = {0};
    for (uint32_t left = 1 + random_below(3); left > 0; left--) {
        list_add(&components, names[random_below(name_count)]);
    }
    return list_join(&components, "/");
}

static char *random_file(void)
{
    static const char *const names[] = {"a", "b", "ab", ".a"};
    return random_path(names, LENGTH(names));
}

static char *random_pattern(void)
{
    static const char *const names[] = {"a", "b", "*", "a*", "?", "[ab]", "**", ".a"};
    AUTO_FREE char *path = random_path(names, LENGTH(names));
    const char *last = text_ends_with(path, "**") ? "/a" : "";
    return text_format("%s%s%s", path, last, random_below(4) == 0 ? "/" : "");
}

TEST(a_name_matches_at_any_depth_and_a_path_from_the_top)
{
    assert_true(covers("*.pem", "a/b/key.pem", false));
    assert_true(covers("a/key", "a/key", false));
    assert_true(covers("./key", "key", false));
    assert_false(covers("a/key", "b/a/key", false));
    assert_false(covers("./key", "a/key", false));
}

TEST(a_slash_at_the_end_asks_for_a_directory)
{
    assert_true(covers("secrets/", "a/secrets", true));
    assert_true(covers("secrets/", "a/secrets/key", false));
    assert_false(covers("secrets/", "a/secrets", false));
}

TEST(only_a_host_path_reaches_outside_the_workspace)
{
    assert_true(covers("/data/*.key", "/data/a.key", false));
    assert_true(covers("/work/key", "key", false));
    assert_false(covers("/key", "key", false));
    assert_false(covers("*.key", "/data/a.key", false));
    assert_false(covers("*.key", "/workshop/a.key", false));
}

/* Here git differs, and leaves the directory. Its names may be secret too. */
TEST(two_stars_at_the_end_take_the_directory_as_well)
{
    assert_true(covers("secrets/**", "secrets/a/key", false));
    assert_true(covers("secrets/**", "secrets", true));
}

TEST(any_pattern_covers_what_git_would_ignore)
{
    shell("git init -q");
    for (int round = 0; round < 150; round++) {
        AUTO_FREE char *pattern = random_pattern();
        AUTO_BUFFER Buffer script = {0};
        AUTO_BUFFER Buffer covered = {0};
        buffer_format(&script, "echo '%s' >.gitignore; echo '%s'; git check-ignore", pattern,
                      pattern);
        buffer_format(&covered, "%s\n", pattern);
        for (int i = 0; i < 30; i++) {
            AUTO_FREE char *file = random_file();
            buffer_format(&script, " %s", file);
            if (covers(pattern, file, false)) {
                buffer_format(&covered, "%s\n", file);
            }
        }
        buffer_add_text(&script, " || test $? = 1");
        assert_made(shell_output(script.data), covered.data);
    }
}

TEST(no_directory_that_holds_a_match_is_passed_over)
{
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        AUTO_FREE char *pattern = random_pattern();
        AUTO_FREE char *directory = random_file();
        AUTO_FREE char *name = random_file();
        AUTO_FREE char *file = path_join(directory, name);
        if (covers(pattern, file, false) && !covers(pattern, directory, true)) {
            assert_true(reaches_into(pattern, directory));
        }
    }
    assert_false(reaches_into("a/key", "node_modules"));
}

TEST(env_files_are_hidden_but_not_their_examples)
{
    assert_true(is_hidden_by_default(".env"));
    assert_true(is_hidden_by_default(".env.production"));
    assert_true(is_hidden_by_default(".env.example.local"));
    assert_false(is_hidden_by_default(".env.example"));
    assert_false(is_hidden_by_default(".env.local.sample"));
    assert_false(is_hidden_by_default(".environment"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_matches_at_any_depth_and_a_path_from_the_top),
        cmocka_unit_test(a_slash_at_the_end_asks_for_a_directory),
        cmocka_unit_test(only_a_host_path_reaches_outside_the_workspace),
        cmocka_unit_test(two_stars_at_the_end_take_the_directory_as_well),
        scratch_test(any_pattern_covers_what_git_would_ignore),
        cmocka_unit_test(no_directory_that_holds_a_match_is_passed_over),
        cmocka_unit_test(env_files_are_hidden_but_not_their_examples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
