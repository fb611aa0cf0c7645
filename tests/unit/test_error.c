#include "support.h"

#include <string.h>

TEST(context_goes_before_and_advice_after)
{
    Error error;
    errno = ENOENT;
    error_set_errno(&error, "cannot open %s", "x");
    error_prefix(&error, "line %d", 3);
    error_advise(&error, "make it");
    assert_string_equal(error.message, "line 3: cannot open x: No such file or directory; make it");
    assert_int_equal(error.number, ENOENT);
    assert_int_equal(errno, ENOENT);
}

TEST(a_long_value_does_not_push_out_the_cause)
{
    for (int length = ERROR_MESSAGE_SIZE - 100; length < 3 * ERROR_MESSAGE_SIZE; length++) {
        Error error;
        errno = ENOENT;
        error_set_errno(&error, "cannot open %0*d now", length, 0);
        error_prefix(&error, "line 3");
        error_advise(&error, "make it");
        assert_non_null(text_after(error.message, "line 3: cannot open 000"));
        assert_true(text_ends_with(error.message, "000 now: No such file or directory; make it"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(context_goes_before_and_advice_after),
        cmocka_unit_test(a_long_value_does_not_push_out_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
