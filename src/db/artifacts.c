#include "db/artifacts.h"

#include "base/text.h"

#define COLUMNS                                                                                    \
    "id, name, version, sha256, size, type, mode, sandbox, caller, user, agent, task, command,"    \
    " time, expires, findings, decision, destination, is_stored"

static Artifact take_artifact(Query *query)
{
    Artifact artifact;
    artifact.id = query_take_text(query);
    artifact.name = query_take_text(query);
    artifact.version = query_take_number(query);
    artifact.sha256 = query_take_text(query);
    artifact.size = query_take_number(query);
    artifact.type = query_take_text(query);
    artifact.mode = (mode_t)query_take_number(query);
    artifact.sandbox = query_take_text(query);
    artifact.caller = query_take_text(query);
    artifact.user = query_take_text(query);
    artifact.agent = query_take_text(query);
    artifact.task = query_take_text(query);
    artifact.command = query_take_text(query);
    artifact.time = query_take_number(query);
    artifact.expires = query_take_number(query);
    artifact.findings = query_take_text(query);
    artifact.decision = query_take_text(query);
    artifact.destination = query_take_text(query);
    artifact.is_stored = query_take_number(query) != 0;
    artifact.removed = query_take_number(query);
    return artifact;
}

static void bind_artifact(Query *query, const Artifact *artifact)
{
    query_bind_text(query, artifact->id);
    query_bind_text(query, artifact->name);
    query_bind_number(query, artifact->version);
    query_bind_text(query, artifact->sha256);
    query_bind_number(query, artifact->size);
    query_bind_text(query, artifact->type);
    query_bind_number(query, artifact->mode);
    query_bind_text(query, artifact->sandbox);
    query_bind_text(query, artifact->caller);
    query_bind_text(query, artifact->user);
    query_bind_text(query, artifact->agent);
    query_bind_text(query, artifact->task);
    query_bind_text(query, artifact->command);
    query_bind_number(query, artifact->time);
    query_bind_number(query, artifact->expires);
    query_bind_text(query, artifact->findings);
    query_bind_text(query, artifact->decision);
    query_bind_text(query, artifact->destination);
    query_bind_number(query, artifact->is_stored);
}

/* Only the conditions in use are written, so that an index can serve. "g" follows every digit. */
static int prepare_search(Query *query, State *state, const ArtifactFilter *filter, Error *error)
{
    AUTO_FREE char *sql =
        text_format("SELECT " COLUMNS ", removed FROM artifacts WHERE ?5 IN (0, version)"
                    "%s%s%s%s%s ORDER BY rowid",
                    filter->wants_removed ? "" : " AND removed IS NULL",
                    filter->id ? " AND id BETWEEN ?1 AND ?1 || 'g'" : "",
                    filter->sha256 ? " AND sha256 BETWEEN ?2 AND ?2 || 'g'" : "",
                    filter->name ? " AND name = ?3" : "",
                    filter->expired_by ? " AND expires BETWEEN 1 AND ?4" : "");
    if (query_prepare(query, state, sql, error) < 0) {
        return -1;
    }
    query_bind_text(query, filter->id);
    query_bind_text(query, filter->sha256);
    query_bind_text(query, filter->name);
    query_bind_number(query, filter->expired_by);
    query_bind_number(query, filter->version);
    return 0;
}

int artifacts_each(State *state, const ArtifactFilter *filter, ArtifactVisitor *visit,
                   void *context, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (prepare_search(&query, state, filter, error) < 0) {
        return -1;
    }
    int found = 0;
    while ((found = query_step(&query, error)) > 0) {
        Artifact artifact = take_artifact(&query);
        if (visit(&artifact, context, error) < 0) {
            return -1;
        }
    }
    return found;
}

static int add_id(const Artifact *artifact, void *ids, Error *error)
{
    (void)error;
    list_add(ids, artifact->id);
    return 0;
}

int artifacts_list_ids(State *state, const ArtifactFilter *filter, List *ids, Error *error)
{
    return artifacts_each(state, filter, add_id, ids, error);
}

int artifacts_need(State *state, const char *sha256, Error *error)
{
    const char *sql = "SELECT 1 FROM artifacts WHERE sha256 = ? AND is_stored AND removed IS NULL";
    return database_run(state, sql, sha256, error);
}

int64_t artifacts_measure(State *state, Error *error)
{
    AUTO_QUERY Query query = {0};
    const char *sql = "SELECT sum(max(size, ?)) FROM artifacts WHERE is_stored AND removed IS NULL";
    if (query_prepare(&query, state, sql, error) < 0) {
        return -1;
    }
    query_bind_number(&query, ARTIFACT_LEAST_COST);
    return query_step(&query, error) < 0 ? -1 : query_take_number(&query);
}

int artifact_add(State *state, Artifact *artifact, Error *error)
{
    AUTO_QUERY Query last = {0};
    AUTO_QUERY Query insert = {0};
    const char *select = "SELECT max(version) FROM artifacts WHERE name = ?";
    const char *sql =
        "INSERT INTO artifacts (" COLUMNS ") VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)";
    if (query_start(&last, state, select, artifact->name, error) < 0 ||
        query_prepare(&insert, state, sql, error) < 0) {
        return -1;
    }
    artifact->version = query_take_number(&last) + 1;
    bind_artifact(&insert, artifact);
    if (artifact->expires > 0) {
        state_note_expiry(state, artifact->expires);
    }
    return query_step(&insert, error);
}

int artifact_mark_removed(State *state, const char *id, Error *error)
{
    AUTO_QUERY Query query = {0};
    if (query_prepare(&query, state, "UPDATE artifacts SET removed = ? WHERE id = ?", error) < 0) {
        return -1;
    }
    query_bind_number(&query, clock_wall());
    query_bind_text(&query, id);
    return query_step(&query, error);
}
