#include "export/gate/trail.h"

#include "base/memory.h"
#include "base/text.h"
#include "export/change.h"
#include "export/courses.h"
#include "export/gate/approvals.h"

enum { MOST_FILES = 1000 };

static const char *approval_of(const Acceptance *acceptance, const Finding *finding)
{
    AUTO_FREE char *label = finding->position == WHOLE_POSITION
                                ? text_copy(WHOLE_PATH)
                                : acceptance->label_at(finding->position, acceptance->files);
    return approvals_find(acceptance->accepted, label);
}

/* A git object can be accepted with the file that it repeats, and so has no approval of its own. */
static json_t *findings_under(const Findings *findings, const char **approvals, const char *path)
{
    json_t *array = json_array();
    for (size_t i = 0; i < findings->count && json_array_size(array) < MOST_RECORDED_FINDINGS;
         i++) {
        if (approvals[i] == path) {
            json_array_append_new(array, finding_to_json(&findings->items[i]));
        }
    }
    return array;
}

int trail_record_approvals(State *state, const Acceptance *acceptance, AuditEvent event,
                           Error *error)
{
    const Findings *findings = acceptance->findings;
    AUTO_FREE const char **approvals = allocate(findings->count * sizeof *approvals);
    for (size_t i = 0; i < findings->count; i++) {
        const Finding *finding = &findings->items[i];
        approvals[i] = finding->is_accepted ? approval_of(acceptance, finding) : NULL;
    }

    const char *tool = event.action;
    event.action = "approval";
    event.decision.rule = "--accept";
    for (size_t i = 0; i < acceptance->accepted->count; i++) {
        event.target = acceptance->accepted->items[i];
        AUTO_JSON json_t *lifted = findings_under(findings, approvals, event.target);
        AUTO_JSON json_t *detail = json_pack("{sssO}", "tool", tool, "findings", lifted);
        event.detail = detail;
        if (json_array_size(lifted) > 0 && audit_append(state, &event, error) < 0) {
            return -1;
        }
    }
    return 0;
}

static char *label_of_change(size_t position, const void *files)
{
    const Stage *stage = files;
    return change_label(stage, &stage->changes[position]);
}

static json_t *files_that_go(const Stage *stage)
{
    json_t *array = json_array();
    for (size_t i = 0; i < stage->change_count && json_array_size(array) < MOST_FILES; i++) {
        if (stage->changes[i].course == COURSE_GOES && !change_is_implied(stage, i)) {
            AUTO_FREE char *label = change_label(stage, &stage->changes[i]);
            json_array_append_new(array, json_from_text(label));
        }
    }
    return array;
}

static json_t *describe(const Stage *stage, const Findings *findings, bool is_allowed)
{
    json_int_t going = (json_int_t)courses_count(stage, COURSE_GOES);
    json_int_t held = (json_int_t)courses_count(stage, COURSE_HELD);

    json_t *detail = json_object();
    json_object_set_new(detail, "changes", json_integer(going + held));
    json_object_set_new(detail, "held", json_integer(held));
    json_object_set_new(detail, "files", is_allowed ? files_that_go(stage) : json_array());
    json_object_set_new(detail, "finding_count", json_integer((json_int_t)findings->count));
    json_object_set_new(detail, "findings", findings_to_json(findings, MOST_RECORDED_FINDINGS));
    return detail;
}

int trail_record(State *state, const Passage *passage, const Findings *findings, Decision decision,
                 const char *target, Error *error)
{
    const Stage *stage = passage->stage;
    bool is_allowed = decision.verdict == VERDICT_ALLOW;
    AUTO_JSON json_t *detail = describe(stage, findings, is_allowed);
    Caller caller = passage_caller(passage);
    AuditEvent event = {
        .caller = &caller,
        .sandbox = &stage->id,
        .action = passage->tool,
        .target = target,
        .decision = decision,
        .detail = detail,
    };
    Acceptance acceptance = {passage->accepted, findings, label_of_change, stage};
    if (is_allowed && trail_record_approvals(state, &acceptance, event, error) < 0) {
        return -1;
    }
    return audit_append(state, &event, error);
}
