/*
 * Texts that stand for commands. The input's lines are the words of `sudo`, and of a command that
 * is shown to a person; a tab in one stands for a newline. It is also the sandbox's /etc/passwd, a
 * repository's settings, whose commands name files, and a `.git` file that points there.
 */
#define MUTANTS_OF_EACH_SEED 100
#include "fuzz.h"

#include <ctype.h>
#include <getopt.h>

#include "base/escape.h"
#include "base/file.h"
#include "cage.h"
#include "git/commands.h"
#include "guest/sudo_words.h"

/* After the opening of $'...'. Returns what follows its end. */
static const char *unquote_escapes(const char *next, Buffer *word)
{
    for (; *next != '\''; next++) {
        require(*next);
        if (text_after(next, "\\x")) {
            buffer_add_char(word, (char)strtol((char[]){next[2], next[3], '\0'}, NULL, 16));
            next += 3;
            continue;
        }
        next += *next == '\\';
        buffer_add_char(word, *next);
    }
    return next + 1;
}

/* One word, as bash reads it. Outside quotes there may be only letters, digits and `plain`. */
static const char *unquote(const char *next, const char *plain, Buffer *word)
{
    while (*next && *next != ' ') {
        if (text_after(next, "$'")) {
            next = unquote_escapes(next + 2, word);
        } else if (*next == '\'') {
            const char *end = strchr(++next, '\'');
            require(end != NULL);
            buffer_add(word, next, (size_t)(end - next));
            next = end + 1;
        } else {
            require(*next == '\\' ? next[1] && *++next != '\n'
                                  : isalnum((unsigned char)*next) || strchr(plain, *next));
            buffer_add_char(word, *next++);
        }
    }
    return *next ? next + 1 : next;
}

static List split_as_shell(const char *line, const char *plain)
{
    List words = {0};
    while (*line) {
        Buffer word = {0};
        line = unquote(line, plain, &word);
        list_adopt(&words, buffer_take(&word));
    }
    return words;
}

static void require_last_words(const List *some, const List *all)
{
    require(some->count <= all->count);
    for (size_t i = 0; i < some->count; i++) {
        require(text_equals(some->items[i], all->items[all->count - some->count + i]));
    }
}

static void try_showing(const List *words)
{
    AUTO_FREE char *line = escape_command(words->items);
    AUTO_FREE char *again = escape_text(line);
    AUTO_LIST List split = split_as_shell(line, "%+,-./:=@_");
    require(is_utf8(line) && text_equals(line, again) && split.count == words->count);
    require_last_words(&split, words);
}

/* The command is the last of the words, as they are or as one line for a shell. */
static void try_sudo(const List *words)
{
    CLEANUP(command_done) Command command = {0};
    Error error;
    optind = 0;
    opterr = 0;
    if (sudo_parse(words->items, &command, &error) < 0) {
        return;
    }
    const List *arguments = &command.arguments;
    const char *last = arguments->count > 0 ? arguments->items[arguments->count - 1] : "";
    bool is_line = arguments->count > 2 && arguments->count <= 4 &&
                   text_equals(arguments->items[arguments->count - 2], "-c") &&
                   !list_contains(words, arguments->items[0]);
    if (is_line) {
        AUTO_LIST List split = split_as_shell(last, "_-$");
        require_last_words(&split, words);
    } else if (arguments->count > 4) {
        require_last_words(arguments, words);
    }
    for (size_t i = 0; i < command.environment.count; i++) {
        const char *variable = command.environment.items[i];
        require(variable[0] != '=' && strchr(variable, '='));
    }
}

static void try_repository(const char *top)
{
    CLEANUP(git_repository_done) GitRepository repository = {0};
    Error error;
    git_repository_find(&repository, top, &error);
    require(!repository.common || text_equals(repository.common, "/top/.git"));

    AUTO_LIST List paths = {0};
    git_commands_list(&repository, top, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        require(paths.items[i][0] == '/');
    }
}

static void plant(const uint8_t *bytes, size_t size)
{
    if (mkdir("/etc", 0755) == 0) {
        require(mkdir(".git", 0755) == 0 && mkdir(".git/objects", 0755) == 0);
        require(mkdir("/module", 0755) == 0 && create_file(AT_FDCWD, "input", 0644, "") == 0);
        require(link("input", "/etc/passwd") == 0 && link("input", ".git/config") == 0);
        require(symlink("/top/input", "/module/.git") == 0);
    }
    AUTO_CLOSE int file = open("input", O_WRONLY | O_TRUNC | O_CLOEXEC);
    require(write_all(file, bytes, size) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    AUTO_FREE char *text = input_text(bytes, size);
    AUTO_LIST List words = {0};
    list_add(&words, "sudo");
    for (char *rest = text; rest;) {
        char *word = strsep(&rest, "\n");
        for (char *tab = strchr(word, '\t'); tab; tab = strchr(tab, '\t')) {
            *tab = '\n';
        }
        list_add(&words, word);
    }
    try_showing(&words);

    require(setenv("HOME", "/top", 1) == 0);
    cage_enter("top");
    plant(bytes, size);
    try_sudo(&words);
    try_repository("/top");
    try_repository("/module");
    cage_leave();
    return 0;
}
