#include "support.h"

#include <string.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/json.h"

/* NOLINTBEGIN(misc-misleading-bidirectional): these characters are what is being tested. */
#define RIGHT_TO_LEFT_OVERRIDE "\xe2\x80\xae"

static const char *const PIECES[] = {
    "a", "1",  " ", "'",     "\"",   "\\",   "$(x)",     "`",        "*",
    "~", "\n", "#", "\x1b",  "\x7f", "\xff", "\xc2\x9b", "\xc3\xa9", RIGHT_TO_LEFT_OVERRIDE,
    ";", "\r", "!", "{a,b}", "\xe2", NULL,
};

TEST(ordinary_text_is_left_alone)
{
    const char *text = "caf\xc3\xa9 \xe6\x97\xa5 \xf0\x9f\x99\x82 'a' \\";
    assert_made(escape_text(text), text);
}

TEST(what_steers_a_terminal_is_spelt_out)
{
    assert_made(escape_text("\x1b[2J\r\n\t\x7f"), "\\x1b[2J\\x0d\\x0a\\x09\\x7f");
    assert_made(escape_text("\xc2\x9b"), "\\xc2\\x9b");
}

TEST(what_reorders_a_line_is_spelt_out)
{
    assert_made(escape_text(RIGHT_TO_LEFT_OVERRIDE), "\\xe2\\x80\\xae");
    assert_made(escape_text("\xe2\x81\xa6"), "\\xe2\\x81\\xa6");
    assert_made(escape_text("\xe2\x80\x8f"), "\\xe2\\x80\\x8f");
    assert_made(escape_text("\xd8\x9c"), "\\xd8\\x9c");
}

TEST(malformed_utf8_is_recognised)
{
    static const char *const wrong[] = {
        "\x80", "\xc3", "\xc0\xaf", "\xe0\x80\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xff",
    };
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        assert_false(is_utf8(wrong[i]));
    }
    assert_true(is_utf8("\xf4\x8f\xbf\xbf"));
}

TEST(only_the_named_controls_are_kept)
{
    AUTO_BUFFER Buffer text = {0};
    escape_into(&text, "a\n\0\r", 4, "\n");
    assert_string_equal(text.data, "a\n\\x00\\x0d");
}

TEST(any_escaped_text_is_printable_utf8)
{
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        AUTO_FREE char *text = random_text(PIECES, 10);
        AUTO_FREE char *escaped = escape_text(text);
        AUTO_JSON json_t *checked_by_jansson = json_string(escaped);
        assert_non_null(checked_by_jansson);
        assert_null(strpbrk(escaped, "\n\r\x1b\x7f\x9b"));
        assert_null(strstr(escaped, RIGHT_TO_LEFT_OVERRIDE));
    }
}

/* NOLINTEND(misc-misleading-bidirectional) */

TEST(words_are_quoted_only_where_needed)
{
    char *words[] = {"make", "-j2", "a b", "", "it's", NULL};
    assert_made(escape_command(words), "make -j2 'a b' '' $'it\\'s'");
}

TEST(bash_reads_any_command_back)
{
    AUTO_LIST List words = list_split("printf <%s>", ' ');
    AUTO_BUFFER Buffer expected = {0};
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        list_adopt(&words, random_text(PIECES, 6));
        buffer_format(&expected, "<%s>", words.items[words.count - 1]);
    }

    AUTO_FREE char *line = escape_command(words.items);
    assert_int_equal(create_file(AT_FDCWD, "script", 0600, line), 0);
    assert_made(shell_output("bash script"), expected.data);
}

TEST(json_lines_are_ascii_whatever_the_bytes)
{
    AUTO_LIST List texts = list_split("\x1b \xc3\xa9 \xff", ' ');
    AUTO_JSON json_t *array = json_from_list(&texts);
    assert_made(json_to_line(array), "[\"\\u001B\",\"\\u00E9\",\"\\\\xff\"]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_text_is_left_alone),
        cmocka_unit_test(what_steers_a_terminal_is_spelt_out),
        cmocka_unit_test(what_reorders_a_line_is_spelt_out),
        cmocka_unit_test(malformed_utf8_is_recognised),
        cmocka_unit_test(only_the_named_controls_are_kept),
        cmocka_unit_test(any_escaped_text_is_printable_utf8),
        cmocka_unit_test(words_are_quoted_only_where_needed),
        scratch_test(bash_reads_any_command_back),
        cmocka_unit_test(json_lines_are_ascii_whatever_the_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
