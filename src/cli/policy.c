#include <stdio.h>

#include "base/escape.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/policy_summary.h"
#include "policy/load.h"

static int check(const char *path, bool wants_json)
{
    AUTO_POLICY Policy policy = {0};
    Error error;
    bool is_valid =
        policy_load(&policy, path, false, &error) == 0 && policy_validate(&policy, &error) == 0;

    if (wants_json) {
        AUTO_JSON json_t *object = json_object();
        json_object_set_new(object, "valid", json_boolean(is_valid));
        json_object_set_new(object, "error", json_from_text(is_valid ? NULL : error.message));
        json_object_set_new(object, "policy", is_valid ? policy_to_json(&policy) : json_null());
        json_print_line(object);
    } else if (is_valid) {
        puts("The policy is valid:");
        policy_print_summary(&policy);
    }
    return is_valid ? EXIT_SUCCESS : report(&error, EXIT_FAILURE);
}

int command_policy(Arguments *arguments)
{
    bool wants_json = false;
    const Switch switches[] = {{"--json", &wants_json}, {0}};
    AUTO_LIST List words = {0};
    Error error;
    if (arguments_parse(arguments, switches, &words, 2, &error) < 0) {
        return report(&error, EXIT_WRONG_USAGE);
    }
    if (words.count == 0 || !text_equals(words.items[0], "check")) {
        notice("usage: cordon policy check [--json] [FILE]");
        return EXIT_WRONG_USAGE;
    }
    return check(words.count > 1 ? words.items[1] : PROJECT_POLICY_NAME, wants_json);
}
