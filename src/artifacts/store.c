#include "artifacts/store.h"

#include <stdio.h>

#include "artifacts/record.h"
#include "base/digest.h"
#include "base/durability.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "db/audit.h"

#define CONTENTS STATE_ARTIFACTS "/sha256"

typedef struct {
    State *state;
    const Caller *caller;
    const char *action;
} Logging;

static int log_artifact(const Artifact *artifact, void *context, Error *error)
{
    const Logging *logging = context;
    SandboxId sandbox;
    AUTO_JSON json_t *detail =
        json_pack("{sssIssso}", "id", artifact->id, "version", (json_int_t)artifact->version,
                  "sha256", artifact->sha256, "destination", json_from_text(artifact->destination));
    AuditEvent event = {
        .caller =
            &(Caller){logging->caller->identity, artifact->user, artifact->agent, artifact->task},
        .sandbox = sandbox_id_parse(artifact->sandbox, &sandbox) ? &sandbox : NULL,
        .action = logging->action,
        .target = artifact->name,
        .decision = {.verdict = VERDICT_ALLOW},
        .detail = detail,
    };
    return audit_append(logging->state, &event, error);
}

typedef struct {
    const Artifact *wanted;
    json_t *same; /* the last one's description, if it is the same export */
} Comparison;

static int compare_with(const Artifact *artifact, void *context, Error *error)
{
    (void)error;
    Comparison *comparison = context;
    const Artifact *wanted = comparison->wanted;
    bool is_same = text_equals(artifact->sha256, wanted->sha256) &&
                   artifact->mode == wanted->mode &&
                   text_equals(artifact->sandbox, wanted->sandbox) &&
                   text_equals(artifact->destination ? artifact->destination : "",
                               wanted->destination ? wanted->destination : "");
    json_decref(comparison->same);
    comparison->same = is_same ? artifact_to_json(artifact) : NULL;
    return 0;
}

/* It replaces what is there, which mends contents that were damaged. */
static int move_in(const State *state, const char *sha256, int directory, const char *file)
{
    AUTO_FREE char *path = path_join(CONTENTS, sha256);
    if (make_directories(state->directory, CONTENTS, S_IRWXU) < 0 ||
        change_mode(directory, file, S_IRUSR) < 0) {
        return -1;
    }
    return renameat(directory, file, state->directory, path);
}

int store_add(State *state, const Artifact *artifact, int directory, const char *file,
              json_t *records, Error *error)
{
    if (artifact->is_stored && move_in(state, artifact->sha256, directory, file) < 0) {
        return fail_errno(error, "cannot store %.300s", artifact->name);
    }
    Comparison comparison = {.wanted = artifact};
    int result = artifacts_each(state, &(ArtifactFilter){.name = artifact->name}, compare_with,
                                &comparison, error);
    if (comparison.same) {
        json_array_append_new(records, comparison.same);
    }
    if (result < 0 || comparison.same) {
        return result;
    }

    Artifact added = *artifact;
    AUTO_FREE char *id = random_hex(ARTIFACT_ID_LENGTH / 2);
    added.id = id;
    Logging logging = {state, &(Caller){.identity = artifact->caller}, "artifact.add"};
    if (artifact_add(state, &added, error) < 0 || log_artifact(&added, &logging, error) < 0) {
        return -1;
    }
    json_array_append_new(records, artifact_to_json(&added));
    return 0;
}

int store_flush(const State *state, Error *error)
{
    static const char *const directories[] = {CONTENTS, STATE_ARTIFACTS, ""};
    for (size_t i = 0; i < LENGTH(directories); i++) {
        if (sync_directory(state->directory, directories[i]) < 0 && errno != ENOENT) {
            return fail_errno(error, "cannot write the artifact store to disk");
        }
    }
    return 0;
}

int store_open_contents(const State *state, const char *sha256, Error *error)
{
    AUTO_FREE char *path = path_join(CONTENTS, sha256);
    int file = open_regular(state->directory, path);
    return file < 0 ? fail_errno(error, "cannot open %s/%s", state->path, path) : file;
}

/* This also takes what an export left when it was killed before its commit. */
static int remove_unneeded(State *state, Error *error)
{
    AUTO_LIST List names = {0};
    list_directory(state->directory, CONTENTS, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(CONTENTS, names.items[i]);
        int is_needed = artifacts_need(state, names.items[i], error);
        if (is_needed < 0) {
            return -1;
        }
        if (!is_needed && unlinkat(state->directory, path, 0) < 0) {
            return fail_errno(error, "cannot remove %s/%s", state->path, path);
        }
    }
    return 0;
}

static int mark_removed(const List *ids, Logging *logging, Error *error)
{
    for (size_t i = 0; i < ids->count; i++) {
        ArtifactFilter filter = {.id = ids->items[i]};
        if (artifacts_each(logging->state, &filter, log_artifact, logging, error) < 0 ||
            artifact_mark_removed(logging->state, ids->items[i], error) < 0) {
            return -1;
        }
    }
    return 0;
}

static int remove_as(const List *ids, Logging *logging, Error *error)
{
    State *state = logging->state;
    if (database_begin(state, error) < 0 ||
        database_end(state, mark_removed(ids, logging, error), error) < 0 ||
        database_flush(state, error) < 0) {
        return -1;
    }
    return database_begin(state, error) < 0
               ? -1
               : database_end(state, remove_unneeded(state, error), error);
}

int store_remove(State *state, const List *ids, const Caller *caller, Error *error)
{
    return remove_as(ids, &(Logging){state, caller, "artifact.remove"}, error);
}

int store_expire(State *state, const Caller *caller, Error *error)
{
    AUTO_LIST List ids = {0};
    if (artifacts_list_ids(state, &(ArtifactFilter){.expired_by = clock_wall()}, &ids, error) < 0) {
        return -1;
    }
    return ids.count > 0 ? remove_as(&ids, &(Logging){state, caller, "artifact.expire"}, error) : 0;
}
