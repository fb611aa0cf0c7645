#include "tenants/tenants.h"

#include <stdio.h>
#include <string.h>

#include "base/durability.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "db/brokerage.h"
#include "fleet/environments.h"
#include "fleet/placements.h"
#include "fleet/records.h"
#include "named/named.h"
#include "named/portrait.h"
#include "policy/ceiling.h"
#include "storage/location.h"
#include "tenants/keys.h"

#define GATES_READS "gate-reads"
#define STORE "store"
#define IS_LEAVING "leaving"

typedef enum { UNIT_COUNT, UNIT_DURATION, UNIT_SIZE } Unit;

static const struct {
    const char *name;
    const char *json_name;
    Unit unit;
    int64_t usual;
    int64_t least;
    int64_t most;
} ALLOWANCES[ALLOWANCE_COUNT] = {
    [ALLOWANCE_SANDBOXES] = {"sandboxes", "sandboxes", UNIT_COUNT, 100, 0, 100000},
    [ALLOWANCE_SNAPSHOTS] = {"snapshots", "snapshots", UNIT_COUNT, 100, 0, 100000},
    [ALLOWANCE_TEMPLATES] = {"templates", "templates", UNIT_COUNT, 20, 0, 100000},
    [ALLOWANCE_VOLUMES] = {"volumes", "volumes", UNIT_COUNT, 20, 0, 100000},
    [ALLOWANCE_SECRETS] = {"secrets", "secrets", UNIT_COUNT, 100, 0, 100000},
    [ALLOWANCE_RATE] = {"rate", "rate", UNIT_COUNT, 1000, 1, 1000000},
    [ALLOWANCE_LONGEST_TIMEOUT] = {"longest-timeout", "longest_timeout_seconds", UNIT_DURATION, DAY,
                                   SECOND, 3650 * DAY},
    [ALLOWANCE_LARGEST_FILE] = {"largest-file", "largest_file_bytes", UNIT_SIZE, (int64_t)GIB, 1,
                                (int64_t)TIB},
    [ALLOWANCE_ARTIFACTS] = {"artifacts", "artifacts_bytes", UNIT_SIZE, (int64_t)(10 * GIB), 1,
                             (int64_t)(1000 * TIB)},
    [ALLOWANCE_POOL] = {"pool", "pool", UNIT_COUNT, 0, 0, 1000},
};

const char *allowance_name(Allowance allowance)
{
    return ALLOWANCES[allowance].name;
}

int64_t tenant_allowance(const Tenant *tenant, Allowance allowance)
{
    const json_t *given = json_object_get(tenant->body, allowance_name(allowance));
    return given ? json_integer_value(given) : ALLOWANCES[allowance].usual;
}

static int parse_amount(Unit unit, const char *text, int64_t *amount, Error *error)
{
    if (unit == UNIT_DURATION) {
        return parse_duration(text, amount, error);
    }
    if (unit == UNIT_SIZE) {
        uint64_t bytes = 0;
        int result = parse_size(text, &bytes, error);
        *amount = bytes > INT64_MAX ? INT64_MAX : (int64_t)bytes;
        return result;
    }
    return parse_whole_number(text, amount, error);
}

static char *format_amount(Unit unit, int64_t amount)
{
    if (unit == UNIT_DURATION) {
        return format_duration(amount);
    }
    return unit == UNIT_SIZE ? format_size((uint64_t)amount)
                             : text_format("%lld", (long long)amount);
}

int tenant_set_allowance(Tenant *tenant, Allowance allowance, const char *text, Error *error)
{
    Unit unit = ALLOWANCES[allowance].unit;
    int64_t amount = 0;
    if (parse_amount(unit, text, &amount, error) < 0) {
        return fail_within(error, "--%s", allowance_name(allowance));
    }
    if (amount < ALLOWANCES[allowance].least || amount > ALLOWANCES[allowance].most) {
        AUTO_FREE char *least = format_amount(unit, ALLOWANCES[allowance].least);
        AUTO_FREE char *most = format_amount(unit, ALLOWANCES[allowance].most);
        return fail(error, "--%s must be from %s to %s", allowance_name(allowance), least, most);
    }
    json_object_set_new(tenant->body, allowance_name(allowance), json_integer(amount));
    return 0;
}

bool tenant_gates_reads(const Tenant *tenant)
{
    return entry_flag(tenant, GATES_READS);
}

void tenant_set_gates_reads(Tenant *tenant, bool gates_reads)
{
    json_object_set_new(tenant->body, GATES_READS, json_boolean(gates_reads));
}

const char *tenant_store(const Tenant *tenant)
{
    return entry_text(tenant, STORE);
}

int tenant_set_store(Tenant *tenant, const char *url, Error *error)
{
    if (!url) {
        json_object_del(tenant->body, STORE);
        return 0;
    }
    if (location_check_prefix(url, error) < 0) {
        return fail_within(error, "--store");
    }
    json_object_set_new(tenant->body, STORE,
                        json_stringn(url, strlen(url) - text_ends_with(url, "/")));
    return 0;
}

/* A name can be given again after a removal, and by another server. */
char *tenant_store_place(const Tenant *tenant)
{
    const char *store = tenant_store(tenant);
    unsigned long long created = (unsigned long long)tenant->created;
    return store ? text_format("%s/%s/%llx", store, tenant->name, created) : NULL;
}

char *tenant_directory(const State *top, const char *name)
{
    return text_format("%s/" STATE_TENANTS "/%s", top->path, name);
}

static int make_directory(const State *top, const Tenant *tenant, Error *error)
{
    AUTO_FREE char *path = tenant_directory(top, tenant->name);
    return make_directories(AT_FDCWD, path, S_IRWXU) < 0 ? fail_errno(error, "cannot make %s", path)
                                                         : 0;
}

static char *ceiling_path(const State *top, const Tenant *tenant)
{
    AUTO_FREE char *directory = tenant_directory(top, tenant->name);
    return path_join(directory, TENANT_CEILING_FILE);
}

/* A ceiling that a power cut took would bound nothing. Its directories may be new too. */
static int flush_ceiling(const State *top, const char *path, Error *error)
{
    if (sync_parent(AT_FDCWD, path) < 0 || sync_directory(top->directory, STATE_TENANTS) < 0 ||
        sync_directory(top->directory, "") < 0) {
        return fail_errno(error, "cannot write %s to the disk", path);
    }
    return 0;
}

int tenant_write_ceiling(const State *top, const Tenant *tenant, const Buffer *text, Error *error)
{
    AUTO_FREE char *path = ceiling_path(top, tenant);
    if (!text && unlink(path) < 0) {
        return errno == ENOENT ? 0 : fail_errno(error, "cannot remove %s", path);
    }
    if (!text) {
        return flush_ceiling(top, path, error);
    }
    if (make_directory(top, tenant, error) < 0) {
        return -1;
    }

    /* Half a ceiling would bound half as much. */
    AUTO_FREE char *draft = text_format("%s.XXXXXX", path);
    AUTO_CLOSE int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0 || write_all(file, text->data, text->size) < 0 || fsync(file) < 0 ||
        rename(draft, path) < 0) {
        error_set_errno(error, "cannot write %s", path);
        unlink(draft);
        return -1;
    }
    return flush_ceiling(top, path, error);
}

int tenant_load_or_make(State *top, const char *name, Tenant *tenant, Error *error)
{
    if (name_check("tenant", name, error) < 0) {
        return -1;
    }
    int found = entry_load(top, KIND_TENANT, name, tenant, error);
    if (found == 0) {
        *tenant = entry_make(name, NULL, json_object());
    }
    return found < 0 ? -1 : !found;
}

int tenant_require(State *top, const char *name, Tenant *tenant, Error *error)
{
    int found = entry_load(top, KIND_TENANT, name, tenant, error);
    if (found == 0) {
        return fail(error, "there is no tenant '%.100s'; see: cordon tenant list", name);
    }
    return found < 0 ? -1 : 0;
}

bool tenant_is_leaving(const Tenant *tenant)
{
    return entry_flag(tenant, IS_LEAVING);
}

int tenant_still_exists(State *top, const Tenant *tenant, Error *error)
{
    AUTO_ENTRY Tenant now = {0};
    int found = entry_load(top, KIND_TENANT, tenant->name, &now, error);
    return found <= 0 ? found : now.created == tenant->created && !tenant_is_leaving(&now);
}

static int record(State *top, const Tenant *tenant, const Caller *caller, const char *action,
                  Error *error)
{
    AUTO_JSON json_t *detail = tenant_to_json(top, tenant);
    AuditEvent event = {caller, NULL, action, tenant->name, {.verdict = VERDICT_ALLOW}, detail};
    return audit_append(top, &event, error);
}

/* Its spare sandboxes are of one generation, and are not handed out in the next. */
int tenant_save(State *top, Tenant *tenant, const Caller *caller, Error *error)
{
    json_object_del(tenant->body, IS_LEAVING);
    json_object_set_new(tenant->body, "generation", json_integer(clock_wall()));
    if (make_directory(top, tenant, error) < 0 || database_begin(top, error) < 0) {
        return -1;
    }
    int result = entry_save(top, KIND_TENANT, tenant, error);
    return database_end(top, result < 0 ? -1 : record(top, tenant, caller, "tenant.set", error),
                        error);
}

int tenant_enter(const State *top, const char *name, State *state, Error *error)
{
    AUTO_FREE char *path = tenant_directory(top, name);
    if (setenv("CORDON_HOME", path, 1) < 0) {
        return fail_errno(error, "cannot enter %s", path);
    }
    if (state_open(state, error) < 0) {
        return -1;
    }

    /* Its processes learn of a broker service from where they are, and would hold the values. */
    if (!text_equals(state->path, path) && brokerage_is_chosen(top)) {
        state_close(state);
        return fail(error,
                    "%s leads through a symbolic link, which cannot be used with a broker "
                    "service; mount the directory there instead",
                    path);
    }
    return 0;
}

static int delete_owned(State *top, const char *kind, const Tenant *tenant, Error *error)
{
    AUTO_ENTRIES Entries owned = {0};
    int result = entries_list(top, kind, tenant->name, &owned, error);
    for (size_t i = 0; result == 0 && i < owned.count; i++) {
        result = entry_delete(top, kind, owned.items[i].name, error);
    }
    return result;
}

static int shut_out(State *top, const Tenant *tenant, Error *error)
{
    static const char *const kinds[] = {KIND_KEY, KIND_LEASE, KIND_SPARE, KIND_REMAINS};
    json_object_set_new(tenant->body, IS_LEAVING, json_true());
    int result = database_begin(top, error) < 0 ? -1 : entry_save(top, KIND_TENANT, tenant, error);
    for (size_t i = 0; result == 0 && i < LENGTH(kinds); i++) {
        result = delete_owned(top, kinds[i], tenant, error);
    }
    if (result == 0) {
        result = environments_drop_tenant(top, tenant->name, error);
    }
    return database_end(top, result, error);
}

static int stop_sandboxes(State *top, const Tenant *tenant, const Caller *caller, Error *error)
{
    AUTO_STATE State state = {0};
    AUTO_LIST List ids = {0};
    if (tenant_enter(top, tenant->name, &state, error) < 0 ||
        branches_list(&state, BRANCH_SANDBOX, &ids, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_NAMED Named named = {.state = &state, .caller = caller};
        if (named_open(&named, BRANCH_SANDBOX, ids.items[i], error) < 0 ||
            named_stop(&named, ORDER_SCRAP, error) < 0 ||
            placement_release(top, &named.branch.id, RELEASE_UNSURE, error) < 0) {
            return -1;
        }
    }
    return 0;
}

/* The record goes last, so that a removal which fails can be made again. */
int tenant_remove(State *top, const Tenant *tenant, const Caller *caller, char **place,
                  Error *error)
{
    AUTO_FREE char *path = tenant_directory(top, tenant->name);
    AUTO_FREE char *aside =
        text_format("%s+removed-%lld", path, (long long)(clock_wall() / MILLISECOND));
    if (shut_out(top, tenant, error) < 0 || stop_sandboxes(top, tenant, caller, error) < 0) {
        return -1;
    }
    if (rename(path, aside) < 0) {
        return fail_errno(error, "cannot move %s aside", path);
    }
    *place = take_text(&aside);
    if (database_begin(top, error) < 0) {
        return -1;
    }
    int result = entry_delete(top, KIND_TENANT, tenant->name, error);
    return database_end(top, result < 0 ? -1 : record(top, tenant, caller, "tenant.remove", error),
                        error);
}

json_t *tenant_to_json(const State *top, const Tenant *tenant)
{
    AUTO_FREE char *directory = tenant_directory(top, tenant->name);
    AUTO_FREE char *ceiling = ceiling_path(top, tenant);
    json_t *object = json_object();
    json_object_set_new(object, "name", json_from_text(tenant->name));
    json_object_set_new(object, "created", moment_to_json(tenant->created));
    json_object_set_new(object, "directory", json_from_text(directory));
    json_object_set_new(object, "policy", json_from_text(entry_text(tenant, "policy_file")));
    json_object_set_new(object, "has_ceiling", json_boolean(access(ceiling, F_OK) == 0));
    json_object_set_new(object, "gate_reads", json_boolean(tenant_gates_reads(tenant)));
    json_object_set_new(object, "store", json_from_text(tenant_store(tenant)));
    for (Allowance allowance = 0; allowance < ALLOWANCE_COUNT; allowance++) {
        int64_t unit = ALLOWANCES[allowance].unit == UNIT_DURATION ? SECOND : 1;
        json_object_set_new(object, ALLOWANCES[allowance].json_name,
                            json_integer(tenant_allowance(tenant, allowance) / unit));
    }
    return object;
}
