/* Looking at a tenant's sandboxes, and putting one in quarantine. */
#include <string.h>

#include "base/text.h"
#include "db/quarantines.h"
#include "fleet/placements.h"
#include "leases/whereabouts.h"
#include "named/portrait.h"
#include "named/recipe.h"
#include "oversight/operations.h"
#include "oversight/ward.h"
#include "quarantine/quarantine.h"
#include "web/fields.h"

enum { LONGEST_REASON = 1024 };

/* Never its tokens or variables. */
static json_t *describe_lease(const Lease *lease)
{
    const char *alias = entry_text(lease, "alias");
    return json_pack(
        "{sososs?sO?sIsIsO?}", "template",
        json_from_text(alias ? alias : entry_text(lease, "template")), "ends",
        moment_to_json(lease->due), "key", entry_text(lease, "key"), "state",
        json_object_get(lease->body, "state"), "memory", (json_int_t)entry_number(lease, "memory"),
        "disk", (json_int_t)entry_number(lease, "disk"), "metadata", lease_wish(lease, "metadata"));
}

/* A lost sandbox keeps its placement, which knows of the loss before its deputy does. */
static int add_whereabouts(Realm *realm, const SandboxId *id, const Lease *lease, json_t *object,
                           Error *error)
{
    AUTO_ENTRY Placement placement = {0};
    int found = placement_load(realm->top, id, &placement, error);
    json_object_set(object, "environment", json_object_get(lease->body, "runs_in"));
    if (found > 0) {
        json_object_set_new(object, "worker", json_from_text(placement.owner));
    }
    if (found > 0 && placement_loss(&placement)) {
        json_object_set_new(object, "state", json_string("lost"));
        json_object_set_new(object, "lost", json_from_text(placement_loss(&placement)));
    }
    return found < 0 ? -1 : 0;
}

static int add_standing(Realm *realm, const SandboxId *id, const Lease *lease, json_t *object,
                        Error *error)
{
    if (lease_is_remote(lease) && add_whereabouts(realm, id, lease, object, error) < 0) {
        return -1;
    }
    int is_held = quarantine_holds(&realm->state, id, error);
    json_object_set_new(object, "quarantined", json_boolean(is_held > 0));
    json_object_set_new(object, "lease", lease->name ? describe_lease(lease) : json_null());
    return is_held < 0 ? -1 : 0;
}

/* Returns 1 with a task's description added to `object`, or 0 if it is gone. */
static int describe_task(Realm *realm, const SandboxId *id, json_t *object, Error *error)
{
    AUTO_STAGE Stage stage = {0};
    int found = stage_load(&realm->state, id, &stage, error);
    if (found <= 0) {
        return found;
    }
    const char *workspace = stage.roots.count > 0 ? stage.roots.items[0] : NULL;
    json_object_update_new(
        object,
        json_pack("{snsssssosososososo}", "name", "id", id->text, "state",
                  stage.phase == STAGE_RUNNING ? "running" : "staged", "command",
                  json_from_text(stage.command), "directory", json_from_text(workspace), "user",
                  json_from_text(stage.user), "agent", json_from_text(stage.agent), "task",
                  json_from_text(stage.task), "created", moment_to_json(stage.started)));
    return add_standing(realm, id, &(Lease){0}, object, error) < 0 ? -1 : 1;
}

static int describe(Realm *realm, const SandboxId *id, json_t *object, Error *error)
{
    AUTO_BRANCH Branch branch = {0};
    int found = branch_load(&realm->state, id, &branch, error);
    if (found <= 0) {
        return found < 0 ? -1 : describe_task(realm, id, object, error);
    }
    AUTO_ENTRY Lease lease = {0};
    if (lease_find(realm, branch.name, &lease, error) < 0 &&
        ward_is_backstage(realm, branch.name)) {
        return 0;
    }
    ward_take_labels(realm, &lease, &branch);
    json_object_update_new(object, branch_to_json(&realm->state, &branch));
    json_object_set_new(object, "usage", sandbox_ask_usage(&realm->state, &branch));
    return add_standing(realm, id, &lease, object, error) < 0 ? -1 : 1;
}

/* A named sandbox has a stage too, for as long as a command looks at its changes. */
static int list_ids(State *state, List *ids, Error *error)
{
    AUTO_LIST List stages = {0};
    if (branches_list(state, BRANCH_SANDBOX, ids, error) < 0 ||
        stages_list(state, &stages, error) < 0) {
        return -1;
    }
    AUTO_LIST List named = {0};
    list_add_all(&named, ids);
    list_sort(&named);
    for (size_t i = 0; i < stages.count; i++) {
        if (!list_search(&named, stages.items[i])) {
            list_add(ids, stages.items[i]);
        }
    }
    return 0;
}

static int list_sandboxes(Call *call, Error *error)
{
    AUTO_LIST List ids = {0};
    AUTO_JSON json_t *sandboxes = json_array();
    if (list_ids(&call->realm->state, &ids, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < ids.count; i++) {
        SandboxId id;
        AUTO_JSON json_t *object = json_object();
        int found =
            sandbox_id_parse(ids.items[i], &id) ? describe(call->realm, &id, object, error) : 0;
        if (found < 0) {
            return -1;
        }
        if (found) {
            json_array_append(sandboxes, object);
        }
    }
    return call_reply_json(call, STATUS_OK, json_incref(sandboxes), error);
}

static int portray(Call *call, Branch *branch, json_t *object, Error *error)
{
    Realm *realm = call->realm;
    AUTO_POLICY Policy policy = {0};
    bool is_trusted = false;
    ward_take_labels(realm, &call->lease, branch);
    if (recipe_read(&branch->recipe, &policy, &is_trusted, error) < 0 ||
        json_object_update_new(object, sandbox_portray(&realm->state, branch, &policy, error)) <
            0) {
        return -1;
    }
    return add_standing(realm, &branch->id, &call->lease, object, error);
}

static int show_sandbox(Call *call, Error *error)
{
    AUTO_WARD Ward ward = {0};
    AUTO_JSON json_t *object = json_object();
    if (ward_find(call, &ward, error) < 0) {
        return -1;
    }
    int result = ward.branch.name ? portray(call, &ward.branch, object, error)
                                  : describe_task(call->realm, &ward.id, object, error);
    return result < 0 ? -1 : call_reply_json(call, STATUS_OK, json_incref(object), error);
}

static int list_quarantines(Call *call, Error *error)
{
    AUTO_JSON json_t *records = json_array();
    return quarantines_list(&call->realm->state, records, error) < 0
               ? -1
               : call_reply_json(call, STATUS_OK, json_incref(records), error);
}

static int read_reason(Call *call, const char **reason, Error *error)
{
    static const FieldRule fields[] = {{"reason", SHAPE_TEXT, false}, {0}};
    if (call_read_json(call, error) < 0 || fields_check(call->body, fields, error) < 0) {
        return -1;
    }
    *reason = field_text(call->body, "reason");
    return *reason && strlen(*reason) > LONGEST_REASON
               ? reject(error, STATUS_BAD_REQUEST, "reason has %d bytes at most", LONGEST_REASON)
               : 0;
}

static int impose(Call *call, Error *error)
{
    AUTO_WARD Ward ward = {0};
    const char *reason = NULL;
    if (read_reason(call, &reason, error) < 0 || ward_find(call, &ward, error) < 0 ||
        quarantine_impose(ward.state, &call->realm->caller, &ward.id, reason, error) < 0) {
        return -1;
    }
    return call_reply_empty(call, STATUS_NO_CONTENT, error);
}

/* A quarantine can outlast the rest of a task's record. */
static int find_quarantined(Call *call, SandboxId *id, Error *error)
{
    State *state = &call->realm->state;
    const char *word = call->parameters.items[0];
    int found = branch_find(state, BRANCH_SANDBOX, word, id, error);
    if (found > 0 || (found == 0 && sandbox_id_parse(word, id))) {
        found = quarantine_holds(state, id, error);
    }
    return found == 0 ? reject(error, STATUS_NOT_FOUND, "no sandbox %.100s is in quarantine", word)
                      : found;
}

static int lift(Call *call, Error *error)
{
    Realm *realm = call->realm;
    SandboxId id;
    const char *reason = NULL;
    if (read_reason(call, &reason, error) < 0 || find_quarantined(call, &id, error) < 0 ||
        quarantine_lift(&realm->state, &realm->caller, &id, reason, error) < 0) {
        return -1;
    }
    return call_reply_empty(call, STATUS_NO_CONTENT, error);
}

const Operation WARD_OPERATIONS[] = {
    {"GET", "/cordon/v1/sandboxes", list_sandboxes, FOR_ROLES(ROLE_AUDIT)},
    {"GET", "/cordon/v1/sandboxes/{id}", show_sandbox, FOR_ROLES(ROLE_AUDIT)},
    {"GET", "/cordon/v1/quarantine", list_quarantines, FOR_ROLES(ROLE_AUDIT)},
    {"PUT", "/cordon/v1/quarantine/{id}", impose, FOR_ROLES(ROLE_ADMIN)},
    {"DELETE", "/cordon/v1/quarantine/{id}", lift, FOR_ROLES(ROLE_ADMIN)},
    {0},
};
