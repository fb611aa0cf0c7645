#include "cli/options.h"

#include <stdio.h>

#include "base/escape.h"
#include "base/text.h"

void arguments_offer_help(const Arguments *arguments, const char *argument)
{
    if (text_equals(argument, "--help") || text_equals(argument, "-h")) {
        fputs(arguments->help, stdout);
        exit(EXIT_SUCCESS);
    }
}

static int set_switch(const Arguments *arguments, const Switch *switches, const char *name,
                      Error *error)
{
    for (; switches->name; switches++) {
        if (text_equals(switches->name, name)) {
            *switches->is_given = true;
            return 0;
        }
    }
    return fail(error, "unknown option '%.100s'; see: cordon %s --help", name, arguments->command);
}

int arguments_parse(Arguments *arguments, const Switch *switches, List *words, size_t most_words,
                    Error *error)
{
    bool has_options = true;
    for (; *arguments->next; arguments->next++) {
        const char *argument = *arguments->next;
        if (has_options && text_equals(argument, "--")) {
            has_options = false;
        } else if (has_options && argument[0] == '-') {
            arguments_offer_help(arguments, argument);
            if (set_switch(arguments, switches, argument, error) < 0) {
                return -1;
            }
        } else if (words->count < most_words) {
            list_add(words, argument);
        } else {
            return fail(error, "unexpected argument '%.100s'; see: cordon %s --help", argument,
                        arguments->command);
        }
    }
    return 0;
}

int report(const Error *error, int status)
{
    notice("%s", error->message);
    return status;
}

const char *caller_identity(void)
{
    static char identity[sizeof "uid:4294967295"];
    snprintf(identity, sizeof identity, "uid:%u", getuid());
    return identity;
}
