#include "db/trust.h"

#include <stdio.h>

#include "base/escape.h"
#include "cli/commands.h"
#include "cli/policy_summary.h"
#include "policy/load.h"

int command_trust(Arguments *arguments)
{
    AUTO_LIST List words = {0};
    Error error;
    if (arguments_parse(arguments, &(Switch){0}, &words, 0, &error) < 0) {
        return report(&error, EXIT_WRONG_USAGE);
    }

    AUTO_POLICY Policy policy = {0};
    AUTO_STATE State state = {0};
    Caller caller = {.identity = caller_identity()};
    if (policy_load_project(&policy, &error) < 0 || policy_validate(&policy, &error) < 0 ||
        state_open(&state, &error) < 0 || trust_record(&state, &policy, &caller, &error) < 0) {
        return report(&error, EXIT_FAILURE);
    }

    AUTO_FREE char *shown = escape_text(policy.file ? policy.file : policy.absent_file);
    printf(policy.file ? "Trusted %s:\n" : "Forgot %s; the default policy holds here:\n", shown);
    policy_print_summary(&policy);
    return EXIT_SUCCESS;
}
