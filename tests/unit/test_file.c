#include "support.h"

#include "base/file.h"
#include "base/litter.h"
#include "base/path.h"
#include "base/process.h"

TEST(exact_opening_follows_no_link_and_stays_beneath)
{
    shell("mkdir -p top/a; touch top/a/file outside; ln -s a top/link; mkfifo top/pipe");
    AUTO_CLOSE int top = open_exactly(AT_FDCWD, "top", O_PATH);
    AUTO_CLOSE int file = open_regular(top, "a/file");
    assert_true(file >= 0);

    assert_int_equal(open_regular(top, "link/file"), -1);
    assert_int_equal(errno, ELOOP);
    assert_int_equal(open_regular(top, "../outside"), -1);
    assert_int_equal(errno, EXDEV);
    assert_int_equal(open_regular(top, "pipe"), -1);
    assert_int_equal(errno, EINVAL);
}

TEST(every_link_on_the_way_is_listed)
{
    shell("mkdir -p a/b; touch a/file; ln -s a/b folder; ln -s ../file a/b/last;"
          "ln -s $PWD/folder/../b/last first; ln -s loop loop");
    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_FREE char *first = path_join(here, "first");
    AUTO_FREE char *expected = text_format("%s/first %s/folder %s/a/b/last", here, here, here);
    AUTO_LIST List links = {0};
    assert_int_equal(list_links_on_the_way(first, &links), 0);
    assert_made(list_join(&links, " "), expected);

    AUTO_FREE char *loop = path_join(here, "loop");
    assert_int_equal(list_links_on_the_way(loop, &links), -1);
    assert_int_equal(errno, ELOOP);
}

TEST(reading_stops_past_the_limit)
{
    shell("printf 12345 >file");
    AUTO_BUFFER Buffer contents = {0};
    assert_int_equal(read_file(AT_FDCWD, "file", 5, &contents), 0);
    assert_string_equal(contents.data, "12345");
    assert_int_equal(read_file(AT_FDCWD, "file", 4, &contents), -1);
    assert_int_equal(errno, EFBIG);
}

/* A pipe's reader sees the end once the last writer has really been closed. */
TEST(all_litter_is_closed_in_the_end)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    Litter litter = {0};
    for (int i = 0; i < LITTER_MOST + 2; i++) {
        litter_add(&litter, dup(ends[1]));
    }
    close_fd(&ends[1]);
    assert_false(wait_readable(ends[0], 0));

    litter_done(&litter);

    assert_true(wait_readable(ends[0], MINUTE));
    close_fd(&ends[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_litter_is_closed_in_the_end),
        scratch_test(exact_opening_follows_no_link_and_stays_beneath),
        scratch_test(every_link_on_the_way_is_listed),
        scratch_test(reading_stops_past_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
