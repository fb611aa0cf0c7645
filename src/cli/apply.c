#include "base/escape.h"
#include "base/text.h"
#include "cli/choose.h"
#include "cli/commands.h"
#include "export/change.h"
#include "export/review.h"

int command_apply(Arguments *arguments)
{
    bool wants_json = false;
    const Switch switches[] = {{"--json", &wants_json}, {0}};
    AUTO_LIST List words = {0};
    Error error;
    if (arguments_parse(arguments, switches, &words, 1, &error) < 0) {
        return report(&error, EXIT_WRONG_USAGE);
    }

    AUTO_STATE State state = {0};
    AUTO_STAGE Stage stage = {0};
    SandboxId id;
    if (choose_stage(&state, &words, &id, &error) < 0 ||
        review_load(&state, &id, &stage, &error) < 0) {
        return report(&error, EXIT_FAILURE);
    }

    Caller caller = {.identity = caller_identity()};
    ApplyOutcome outcome = review_apply(&state, &stage, &caller, &error);
    size_t count = stage_count_changes(&stage);
    if (wants_json) {
        AUTO_JSON json_t *object = json_pack("{sssIsb}", "id", id.text, "changes",
                                             (json_int_t)count, "applied", outcome == APPLY_DONE);
        json_print_line(object);
    }
    if (outcome != APPLY_DONE) {
        return report(&error, outcome == APPLY_HELD ? EXIT_HELD : EXIT_FAILURE);
    }
    notice("applied %zu change%s to %s", count, text_plural(count), stage.roots.items[0]);
    return EXIT_SUCCESS;
}
