#include "support.h"

#include <string.h>

#include "policy/document.h"

/* Returns the error, or "" if the text is a document. */
static const char *problem_in(const char *text)
{
    static Error error;
    AUTO_DOCUMENT Document document = {0};
    return document_parse(&document, "f", text, strlen(text), &error) < 0 ? error.message : "";
}

/* `format` is given each number below `count`. */
static const char *problem_in_repeated(const char *start, const char *format, int count,
                                       const char *end)
{
    AUTO_BUFFER Buffer text = {0};
    buffer_add_text(&text, start);
    for (int i = 0; i < count; i++) {
        buffer_format(&text, format, i);
    }
    buffer_add_text(&text, end);
    return problem_in(text.data);
}

TEST(nodes_know_their_place)
{
    const char *text = "# note\na:\n  - one\n  - ~\n  - '~'\n";
    AUTO_DOCUMENT Document document = {0};
    Error error;
    assert_succeeds(document_parse(&document, "f", text, strlen(text), &error), &error);

    const Node *list = document.root->children[1];
    assert_int_equal(list->kind, NODE_SEQUENCE);
    assert_int_equal(list->count, 3);
    assert_string_equal(list->children[0]->text, "one");
    assert_int_equal(list->children[0]->line, 3);
    assert_int_equal(list->children[0]->column, 5);
    assert_true(list->children[1]->is_null);
    assert_false(list->children[2]->is_null);
}

TEST(nesting_is_limited)
{
    assert_string_equal(problem_in_repeated("", "[", 16, "]]]]]]]]]]]]]]]]"), "");
    assert_string_equal(problem_in_repeated("", "[", 17, "]]]]]]]]]]]]]]]]]"),
                        "f:1:17: nested more than 16 levels deep");
    assert_contains(problem_in_repeated("", "[", DOCUMENT_LARGEST, ""), "nested more than 16");
    assert_contains(problem_in_repeated("", "- ", 100000, ""), "nested more than 16");
}

TEST(aliases_and_anchors_are_limited)
{
    assert_string_equal(problem_in_repeated("- &a x\n", "- *a\n", 100, ""), "");
    assert_string_equal(problem_in_repeated("- &a x\n", "- *a\n", 101, ""),
                        "f:102:3: more than 100 aliases");
    assert_string_equal(problem_in_repeated("", "- &a%d x\n", 100, ""), "");
    assert_string_equal(problem_in_repeated("", "- &a%d x\n", 101, ""),
                        "f:101:3: more than 100 anchors");
}

TEST(aliases_cannot_multiply_or_loop)
{
    assert_contains(problem_in_repeated("- &a [x]\n", "- &a [*a, *a, *a]\n", 30, ""),
                    "more than 200000 values");
    assert_contains(problem_in("&a [*a]"), "f:1:5: ");
}

/* libyaml compares each of these with all before it, and reports none until it has read all. */
TEST(tag_directives_are_refused_early)
{
    assert_contains(problem_in_repeated("", "%%TAG !%x! x\n", 1, "---\na: b"), "%TAG");
    assert_contains(problem_in_repeated("", "%%TAG !%x! x\n", 70000, "no document"), "%TAG");
    assert_string_equal(problem_in("%YAML 1.1\n---\na: b"), "");
}

TEST(a_repeated_key_names_both_lines)
{
    assert_string_equal(problem_in("a: 1\nb: 2\n'a': 3\n"),
                        "f:3:1: key 'a' is repeated; it is also on line 1");
    assert_string_equal(problem_in("a: {x: 1}\nb: {x: 2}\n"), "");
}

TEST(common_slips_get_a_hint)
{
    assert_contains(problem_in("a: [*.example.com]"), "f:1:5: YAML reads an unquoted *");
    assert_contains(problem_in("a:\n - **/key\n"), "f:2:4: YAML reads an unquoted *");
    assert_contains(problem_in("a: [*rc]"), "put the value in quotes");
    assert_contains(problem_in("a:\n - !keep\n"), "unquoted !");
    assert_contains(problem_in("a:\n\tb: 1\n"), "spaces, not tabs");
    assert_contains(problem_in("a: 1\nb: caf\xe9s\n"), "f:2:");
    assert_contains(problem_in("a: 1\nb: caf\xe9s\n"), "save the file as UTF-8");
    assert_contains(problem_in("a: [“*.pem”]"), "f:1:5: YAML does not read curly quotes");
    assert_contains(problem_in("```yaml\na: 1\n```\n"), "backticks");
    assert_contains(problem_in("a: [1]\u00a0\nb: 2\n"), "line 1 has a no-break space");
    assert_contains(problem_in("a: [key\u00a0]"), "f:1:5: this has a no-break space");
    assert_string_equal(problem_in("a: ['key\u00a0']"), "");
    assert_string_equal(problem_in("a: [\"“x”\", it’s]"), "");
}

TEST(what_a_policy_cannot_mean_is_refused)
{
    assert_contains(problem_in("a: \"x\\0y\""), "NUL");
    assert_contains(problem_in("[a]: b"), "a key must be plain text");
    assert_contains(problem_in("a: 1\n---\nb: 2\n"), "f:3:1: a second document");
    assert_string_equal(problem_in("---\na: 1\n---\n"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_know_their_place),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(aliases_and_anchors_are_limited),
        cmocka_unit_test(aliases_cannot_multiply_or_loop),
        cmocka_unit_test(tag_directives_are_refused_early),
        cmocka_unit_test(a_repeated_key_names_both_lines),
        cmocka_unit_test(common_slips_get_a_hint),
        cmocka_unit_test(what_a_policy_cannot_mean_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
