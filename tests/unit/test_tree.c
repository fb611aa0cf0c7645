#include "support.h"

#include <sys/fsuid.h>

#include "base/file.h"
#include "base/tree.h"

enum { ORDINARY_ID = 61234 };

static void make_chain(const char *top, int depth)
{
    assert_int_equal(mkdir(top, 0700), 0);
    int directory = open_exactly(AT_FDCWD, top, O_PATH);
    for (int i = 0; i < depth; i++) {
        assert_int_equal(mkdirat(directory, "lifted-0", 0700), 0);
        int next = open_exactly(directory, "lifted-0", O_PATH);
        close(directory);
        directory = next;
    }
    close(directory);
}

static TreeStep collect(const TreeEntry *entry, void *context, Error *error)
{
    (void)error;
    list_add(context, entry->path);
    return text_equals(entry->name, "skipped") ? TREE_SKIP : TREE_ENTER;
}

TEST(removal_follows_no_link)
{
    shell("mkdir -p kept top/a; echo x >kept/file; ln -s ../../kept top/a/link; ln -s kept link;"
          "mkfifo top/pipe");
    Error error;
    assert_succeeds(tree_remove(AT_FDCWD, "top", &error), &error);
    assert_succeeds(tree_remove(AT_FDCWD, "link", &error), &error);
    assert_succeeds(tree_remove(AT_FDCWD, "absent", &error), &error);
    assert_made(shell_output("find ."), ".\n./kept\n./kept/file\n");
}

TEST(removal_reaches_any_depth)
{
    static const int depths[] = {TREE_DEEPEST - 1, TREE_DEEPEST, TREE_DEEPEST + 1, 3000};
    for (size_t i = 0; i < LENGTH(depths); i++) {
        make_chain("top", depths[i]);
        Error error;
        assert_succeeds(tree_remove(AT_FDCWD, "top", &error), &error);
        assert_int_equal(access("top", F_OK), -1);
    }
}

/* Modes do not stop root, so root does this as someone else. */
TEST(removal_opens_locked_directories)
{
    uid_t owner = geteuid() == 0 ? ORDINARY_ID : geteuid();
    AUTO_FREE char *script = text_format("mkdir -p top/a/b; touch top/a/b/file; chown -R %u .;"
                                         "chmod 500 top/a/b; chmod 0 top/a top",
                                         owner);
    shell(script);

    Error error;
    setfsuid(owner);
    int refused = unlink("top/a/b/file");
    int result = tree_remove(AT_FDCWD, "top", &error);
    setfsuid(geteuid());

    assert_int_equal(refused, -1);
    assert_succeeds(result, &error);
    assert_int_equal(access("top", F_OK), -1);
}

TEST(a_walk_enters_no_link_and_nothing_skipped)
{
    shell("mkdir -p top/a top/skipped/x; touch top/a/file; ln -s a top/link");
    AUTO_LIST List paths = {0};
    Error error;
    assert_succeeds(tree_walk(AT_FDCWD, "top", collect, &paths, &error), &error);
    list_sort(&paths);
    assert_made(list_join(&paths, " "), "a a/file link skipped");
}

TEST(a_walk_refuses_a_tree_that_is_too_deep)
{
    make_chain("deep", TREE_DEEPEST);
    make_chain("deeper", TREE_DEEPEST + 1);
    AUTO_LIST List paths = {0};
    Error error;
    assert_succeeds(tree_walk(AT_FDCWD, "deep", collect, &paths, &error), &error);
    assert_int_equal(tree_walk(AT_FDCWD, "deeper", collect, &paths, &error), -1);
    assert_contains(error.message, "nested more than 256 deep");
}

TEST(a_copy_keeps_links_and_holes_and_drops_setuid)
{
    shell("mkdir -p top/a; echo x >top/a/tool; chmod 4750 top/a/tool; ln -s nowhere top/link;"
          "truncate -s 1G top/sparse");
    AUTO_CLOSE int source = open_exactly(AT_FDCWD, "top", O_PATH);
    Error error;
    assert_succeeds(tree_copy(source, AT_FDCWD, "copy", &error), &error);
    assert_made(shell_output("cd copy; cat a/tool; stat -c %a a/tool; readlink link;"
                             "stat -c '%s %b' sparse"),
                "x\n750\nnowhere\n1073741824 0\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(removal_follows_no_link),
        scratch_test(removal_reaches_any_depth),
        scratch_test(removal_opens_locked_directories),
        scratch_test(a_walk_enters_no_link_and_nothing_skipped),
        scratch_test(a_walk_refuses_a_tree_that_is_too_deep),
        scratch_test(a_copy_keeps_links_and_holes_and_drops_setuid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
