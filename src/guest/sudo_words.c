#include "guest/sudo_words.h"

#include <ctype.h>
#include <getopt.h>
#include <string.h>

#include "base/text.h"
#include "guest/accounts.h"

#define USAGE "usage: sudo [-EHiknSsv] [-u ACCOUNT] [NAME=VALUE]... [--] COMMAND..."

/* Its value names a trust store of the broker's, without which no download would work. */
#define OWN_VALUE "=/run/cordon/"

typedef struct {
    const char *account;
    bool keeps_environment;
    bool sets_home;
    bool is_login;
    bool wants_shell;
    bool may_do_nothing;
    List kept; /* the names from --preserve-env=LIST */
    List assignments;
} Wishes;

static void wishes_done(Wishes *wishes)
{
    list_done(&wishes->kept);
    list_done(&wishes->assignments);
}

static bool take_option(Wishes *wishes, int letter)
{
    if (letter == 'E' && optarg) {
        AUTO_LIST List names = list_split(optarg, ',');
        list_add_all(&wishes->kept, &names);
        return true;
    }
    wishes->account = letter == 'u' ? optarg : wishes->account;
    wishes->keeps_environment |= letter == 'E';
    wishes->sets_home |= letter == 'H';
    wishes->is_login |= letter == 'i';
    wishes->wants_shell |= letter == 'i' || letter == 's';
    wishes->may_do_nothing |= letter == 'v' || letter == 'k' || letter == 'K';
    return letter != '?';
}

static bool is_assignment(const char *word)
{
    size_t length = strcspn(word, "=/");
    return length > 0 && word[length] == '=';
}

/* Options and assignments may take turns. Returns the words of the command, or NULL. */
static char **read_wishes(char **words, Wishes *wishes)
{
    static const struct option options[] = {
        {"login", no_argument, NULL, 'i'},
        {"non-interactive", no_argument, NULL, 'n'},
        {"preserve-env", optional_argument, NULL, 'E'},
        {"prompt", required_argument, NULL, 'p'},
        {"set-home", no_argument, NULL, 'H'},
        {"shell", no_argument, NULL, 's'},
        {"stdin", no_argument, NULL, 'S'},
        {"user", required_argument, NULL, 'u'},
        {"validate", no_argument, NULL, 'v'},
        {0},
    };
    int count = 0;
    while (words[count]) {
        count++;
    }
    for (;;) {
        int letter = getopt_long(count, words, "+EHikKnp:Ssu:v", options, NULL);
        if (letter != -1 && !take_option(wishes, letter)) {
            return NULL;
        }
        if (letter != -1) {
            continue;
        }
        bool has_ended = text_equals(words[optind - 1], "--");
        while (optind < count && is_assignment(words[optind])) {
            list_add(&wishes->assignments, words[optind++]);
        }
        if (has_ended || optind == count || words[optind][0] != '-' || !words[optind][1]) {
            return words + optind;
        }
    }
}

static bool is_kept(const Wishes *wishes, const char *entry)
{
    AUTO_FREE char *name = text_copy_part(entry, strcspn(entry, "="));
    AUTO_FREE char *start = text_format("%s=", name);
    for (size_t i = 0; i < wishes->assignments.count; i++) {
        if (text_after(wishes->assignments.items[i], start)) {
            return false;
        }
    }
    if (list_contains(&wishes->kept, name)) {
        return true;
    }

    AUTO_LIST List of_account =
        list_split("USER LOGNAME PATH PWD SUDO_USER SUDO_UID SUDO_GID", ' ');
    if (list_contains(&of_account, name) || (wishes->sets_home && text_equals(name, "HOME"))) {
        return false;
    }
    AUTO_LIST List harmless = list_split("TERM COLORTERM NO_COLOR TZ LANG LANGUAGE", ' ');
    return (wishes->keeps_environment && !wishes->is_login) || list_contains(&harmless, name) ||
           text_after(name, "LC_") || text_after(entry + strlen(name), OWN_VALUE);
}

/* The guest adds the account's own variables. */
static void choose_environment(const Wishes *wishes, List *environment)
{
    for (char **entry = environ; *entry; entry++) {
        if (is_kept(wishes, *entry)) {
            list_add(environment, *entry);
        }
    }
    list_add_all(environment, &wishes->assignments);
    if (getenv("USER")) {
        list_adopt(environment, text_format("SUDO_USER=%s", getenv("USER")));
    }
    list_adopt(environment, text_format("SUDO_UID=%u", getuid()));
    list_adopt(environment, text_format("SUDO_GID=%u", getgid()));
}

/* As with the real sudo, each word stays one word, but the shell expands variables in it. */
static char *quote_for_shell(char **words)
{
    AUTO_BUFFER Buffer line = {0};
    for (; *words; words++) {
        buffer_add_text(&line, **words ? "" : "''");
        for (const char *next = *words; *next; next++) {
            if (*next == '\n') {
                buffer_add_text(&line, "'\n'");
            } else {
                /* Before a newline's quote, bash would take a '$' for the start of $'...'. */
                const char *plain = next[1] == '\n' ? "_-" : "_-$";
                bool is_plain = isalnum((unsigned char)*next) || strchr(plain, *next);
                buffer_format(&line, "%s%c", is_plain ? "" : "\\", *next);
            }
        }
        buffer_add_text(&line, words[1] ? " " : "");
    }
    return buffer_take(&line);
}

static int add_shell(const Wishes *wishes, char **words, List *arguments, Error *error)
{
    AUTO_LOGIN Login login = {0};
    if (login_find(wishes->account, &login, error) < 0) {
        return -1;
    }
    const char *preferred = wishes->is_login ? NULL : getenv("SHELL");
    list_add(arguments, preferred && *preferred ? preferred : login.shell);
    if (wishes->is_login) {
        list_add(arguments, "-l");
    }
    if (*words) {
        list_add(arguments, "-c");
        list_adopt(arguments, quote_for_shell(words));
    }
    return 0;
}

int sudo_parse(char **words, Command *command, Error *error)
{
    CLEANUP(wishes_done) Wishes wishes = {.account = "root"};
    char **rest = read_wishes(words, &wishes);
    if (!rest || (!*rest && !wishes.wants_shell && !wishes.may_do_nothing)) {
        return fail(error, USAGE);
    }

    command->account = text_copy(wishes.account);
    command->directory = wishes.is_login ? text_copy("") : getcwd(NULL, 0);
    if (!command->directory) {
        return fail_errno(error, "cannot find the current directory");
    }
    choose_environment(&wishes, &command->environment);
    if (wishes.wants_shell) {
        return add_shell(&wishes, rest, &command->arguments, error);
    }
    for (; *rest; rest++) {
        list_add(&command->arguments, *rest);
    }
    return 0;
}
