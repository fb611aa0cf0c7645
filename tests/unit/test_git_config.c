#include "support.h"

#include <string.h>

#include "base/file.h"
#include "git/config.h"
#include "git/user.h"

static void list_setting(const char *key, const char *value, void *context)
{
    buffer_format(context, "%s=%s\n", key, value);
}

static char *list_settings(const char *text)
{
    Buffer listing = {0};
    git_config_parse(text, strlen(text), list_setting, &listing);
    return buffer_take(&listing);
}

static void assert_bytes_read_as_git_does(Bytes text)
{
    AUTO_CLOSE int file = open("config", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(write_all(file, text.data, text.size), 0);
    Buffer listing = {0};
    git_config_parse_file("config", list_setting, &listing);
    AUTO_FREE char *expected = shell_output("git config --file config --list");
    assert_made(buffer_take(&listing), expected);
}

static void assert_reads_as_git_does(const char *text)
{
    assert_bytes_read_as_git_does((Bytes){text, strlen(text)});
}

TEST(the_syntax_is_read_as_git_reads_it)
{
    static const char *const texts[] = {
        "[User]\n\tNAME = A  Person  \n",
        "\xef\xbb\xbf[user]\r\nname = Windows\r\nemail = a\\\r\nb\r\n",
        "[user] name = same line ; comment\n# name = no\n",
        "[remote \"Or\\\"igin\"]\nurl = \"a # b \" c\n",
        "[old.Style]\nkey = one \\\n  two\n",
        "[a]\nempty =\nescapes = \\t\\n\\\\\\\"\nlast=no newline",
        "[core]\nhooksPath = \\\n  hooks\nafter = \"\" quotes\nlast = open\\",
        "[ \"only a subsection\"]\na = 1\n[core]\nb = 2\n",
    };
    for (size_t i = 0; i < LENGTH(texts); i++) {
        assert_reads_as_git_does(texts[i]);
    }
}

TEST(no_byte_hides_a_setting_that_git_sees)
{
    static const Bytes texts[] = {
        BYTES("# \0\n[core]\nhooksPath = hooks\n"),
        BYTES("[a]\nb = cut\0 off\nc = \"\0\" ; \0\nd = \0\\\ne = 1\nf = 2\n"),
        BYTES("[core \"hookspath\0\"]\nany = hooks\n"),
        BYTES("[core]\nhooksPath = \fhooks\v\n"),
    };
    for (size_t i = 0; i < LENGTH(texts); i++) {
        assert_bytes_read_as_git_does(texts[i]);
    }

    shell("yes '# padding' | head -n 110000 > long; git config --file long a.b c");
    assert_made(git_config_lookup("long", "a.b"), "c");
}

static void assert_expands_as_git_does(const char *value)
{
    AUTO_FREE char *script = text_format(
        "realpath -m \"$(git -c 'a.b=%s' config --type=path a.b)\" | tr -d '\\n'", value);
    AUTO_FREE char *expected = shell_output(script);
    AUTO_FREE char *here = realpath(".", NULL);
    assert_made(git_config_expand_path(here, here, value), expected);
}

TEST(a_path_leads_where_it_does_for_git)
{
    static const char *const values[] = {
        "~", "~/a", "~root", "~root/a", "a/~", "%(prefix)//a", "/a/./b/", "link/../a", "../a",
    };
    shell("mkdir -p deep/down; ln -s deep/down link");
    for (size_t i = 0; i < LENGTH(values); i++) {
        assert_expands_as_git_does(values[i]);
    }
}

TEST(reading_stops_at_a_fault)
{
    assert_made(list_settings("[a]\nb = 1\nc = \"open\nd = 2\n"), "a.b=1\n");
    assert_made(list_settings("[a]\nb = 1\n[c\nd = 2\n"), "a.b=1\n");
    assert_made(list_settings("[a]\nb = 1\nc = \\x"), "a.b=1\n");
    assert_made(list_settings("[a \"\\"), "");
}

TEST(any_quoted_value_stays_one_value)
{
    static const char *const pieces[] = {
        "a", " ", "\"", "\\", "\n", "\t", "#", ";", "[core]", "\xff", "\\n", NULL,
    };
    AUTO_BUFFER Buffer text = {0};
    AUTO_BUFFER Buffer expected = {0};
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        AUTO_FREE char *value = random_text(pieces, 6);
        buffer_add_text(&text, "[user]\nname = ");
        git_config_add_quoted(&text, value);
        buffer_add_char(&text, '\n');
        list_setting("user.name", value, &expected);
    }
    assert_made(list_settings(text.data), expected.data);
    assert_reads_as_git_does(text.data);
}

TEST(the_last_value_wins)
{
    shell("git config --file config a.b one; git config --file config --add a.b two");
    assert_made(git_config_lookup("config", "a.b"), "two");
    assert_null(git_config_lookup("config", "a.c"));
    assert_null(git_config_lookup("absent", "a.b"));
}

TEST(only_gitdir_with_an_i_leaves_case_aside)
{
    shell("git config --file name user.name Ann; git config --file email user.email a@b.test;"
          "git config --global 'includeIf.gitdir/i:/wOrk/.path' name;"
          "git config --global 'includeIf.gitdir:/wOrk/.path' email");
    CLEANUP(git_user_done) GitUser user = {0};
    git_user_read(&user, getenv("HOME"), "/Work/project/.git");
    assert_made(text_copy_optional(user.name), "Ann");
    assert_null(user.email);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_syntax_is_read_as_git_reads_it),
        scratch_test(no_byte_hides_a_setting_that_git_sees),
        scratch_test(a_path_leads_where_it_does_for_git),
        scratch_test(reading_stops_at_a_fault),
        scratch_test(any_quoted_value_stays_one_value),
        scratch_test(the_last_value_wins),
        scratch_test(only_gitdir_with_an_i_leaves_case_aside),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
