#include "upkeep/volumes.h"

#include "base/file.h"
#include "base/owners.h"
#include "base/text.h"
#include "db/audit.h"
#include "db/branches.h"

static int log_action(State *state, const char *action, const char *name, const Caller *caller,
                      const char *rule, Error *error)
{
    AuditEvent event = {
        .caller = caller,
        .action = action,
        .target = name,
        .decision = {.verdict = VERDICT_ALLOW, .rule = rule},
    };
    return audit_append(state, &event, error);
}

static int add_record(State *state, const Volume *volume, const Caller *caller, Error *error)
{
    AUTO_VOLUME Volume other = {0};
    int found = volume_load(state, volume->name, &other, error);
    if (found != 0) {
        return found < 0 ? -1 : fail(error, "there is a volume named '%s' already", volume->name);
    }
    if (volume_save(state, volume, error) < 0) {
        return -1;
    }
    return log_action(state, "volume.create", volume->name, caller, NULL, error);
}

int volume_create(State *state, const char *name, const Caller *caller, Error *error)
{
    if (name_check("volume", name, error) < 0) {
        return -1;
    }
    AUTO_VOLUME Volume volume = {sandbox_id_new(), text_copy(name), clock_wall(), clock_wall(), 0};
    AUTO_FREE char *path = state_sandbox_path(state, STATE_VOLUMES, &volume.id);
    if (!state_share(state, &volume.id) || make_directories(AT_FDCWD, path, 0755) < 0 ||
        chmod(path, 0755) < 0) {
        return fail_errno(error, "cannot write in %s", state->path);
    }
    if (database_begin(state, error) < 0 ||
        database_end(state, add_record(state, &volume, caller, error), error) < 0) {
        rmdir(path);
        return -1;
    }
    return 0;
}

bool volume_is_in_use(const State *state, const Volume *volume)
{
    bool is_free = state_claim(state, &volume->id);
    state_release(state, &volume->id);
    return !is_free;
}

/* Since it was loaded, its name may have gone to another. */
static int drop_record(State *state, const Volume *volume, const Caller *caller, const char *rule,
                       Error *error)
{
    AUTO_VOLUME Volume now = {0};
    if (volume_load(state, volume->name, &now, error) < 0) {
        return -1;
    }
    if (!text_equals(now.id.text, volume->id.text)) {
        return fail(error, "another command has just removed the volume %s", volume->name);
    }
    if (volume_delete(state, volume->name, error) < 0) {
        return -1;
    }
    return log_action(state, "volume.remove", volume->name, caller, rule, error);
}

int volume_remove(State *state, const Volume *volume, const Caller *caller, const char *rule,
                  Error *error)
{
    if (!state_claim(state, &volume->id)) {
        error_set(error, "the volume %s is in use; stop the sandboxes that have it", volume->name);
        error->number = EBUSY;
        return -1;
    }
    if (database_begin(state, error) < 0 ||
        database_end(state, drop_record(state, volume, caller, rule, error), error) < 0 ||
        database_flush(state, error) < 0) {
        return -1;
    }
    AUTO_FREE char *path = state_sandbox_path(state, STATE_VOLUMES, &volume->id);
    return owners_remove_tree(AT_FDCWD, path, error);
}
