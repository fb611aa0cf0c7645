/* Exports, which go to the tenant's store and nowhere else, and the artifacts in there. */
#include <sys/param.h>

#include "artifacts/export.h"
#include "artifacts/record.h"
#include "artifacts/retrieval.h"
#include "artifacts/store.h"
#include "base/path.h"
#include "base/text.h"
#include "channel/accounts.h"
#include "leases/safekeeping.h"
#include "oversight/operations.h"
#include "oversight/ward.h"
#include "web/credentials.h"
#include "web/fields.h"
#include "web/preconditions.h"

enum { MOST_PATHS = 1000, MOST_FINDINGS = 1000, USUAL_PAGE = 100, LARGEST_PAGE = 1000 };
enum { PIECE_SIZE = 64 * 1024 };

static const FieldRule EXPORT_FIELDS[] = {
    {"paths", SHAPE_TEXTS, true},
    {"accept", SHAPE_TEXTS, false},
    {"skip_held", SHAPE_FLAG, false},
    {"sha256", SHAPE_TEXT, false},
    {0},
};

static int read_export(Call *call, Error *error)
{
    if (call_read_json(call, error) < 0 || fields_check(call->body, EXPORT_FIELDS, error) < 0) {
        return -1;
    }
    size_t paths = json_array_size(json_object_get(call->body, "paths"));
    size_t accepted = json_array_size(json_object_get(call->body, "accept"));
    if (paths == 0 || MAX(paths, accepted) > MOST_PATHS) {
        return reject(error, STATUS_BAD_REQUEST, "give from 1 to %d paths", MOST_PATHS);
    }
    if (json_object_get(call->body, "to")) {
        return reject(error, STATUS_BAD_REQUEST, "an export goes to the artifact store alone");
    }
    return accepted > 0 && !call_has_role(call, ROLE_APPROVE)
               ? reject(error, STATUS_FORBIDDEN, "only a key that can approve may accept a hold")
               : 0;
}

/* In a client's sandbox a relative path starts where its commands do. */
static List take_paths(const Call *call, const char *field)
{
    const json_t *words = json_object_get(call->body, field);
    const char *workdir = call->lease.name ? entry_text(&call->lease, "workdir") : NULL;
    List paths = {0};
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));
        bool is_from_workdir = call->lease.name && text_equals(field, "paths");
        list_adopt(&paths, is_from_workdir ? path_absolute(workdir ? workdir : USUAL_HOME, word)
                                           : text_copy(word));
    }
    return paths;
}

static int blame(const Call *call, ExportMistake mistake, Error *error)
{
    if (mistake != MISTAKE_NONE) {
        return reject_as(error, mistake == MISTAKE_PATH ? STATUS_BAD_REQUEST : STATUS_CONFLICT);
    }
    if (error->number == EDQUOT) {
        error_advise(error,
                     "remove some, or raise that with: cordon tenant set %s --artifacts SIZE",
                     call->realm->tenant.name);
        return reject_as(error, STATUS_TOO_MANY);
    }
    return error->number == ECOMM ? reject_as(error, STATUS_UNAVAILABLE) : -1;
}

typedef struct {
    Call *call;
    Ward *ward;
} Exporter;

/* The export has its copies by now, and whoever decides must be able to look at the sandbox. */
static bool exporter_stays(void *context, Nanoseconds patience)
{
    Exporter *exporter = context;
    ward_close_changes(exporter->ward);
    return credentials_client_stays(exporter->call, patience);
}

static PassageOutcome run_export(Call *call, ExportReport *report, Error *error)
{
    AUTO_WARD Ward ward = {0};
    if (ward_find(call, &ward, error) < 0 || ward_take_turn(&ward, error) < 0 ||
        ward_open_changes(call, &ward, NULL, error) < 0) {
        return PASSAGE_FAILED;
    }
    AUTO_LIST List paths = take_paths(call, "paths");
    AUTO_LIST List accepted = take_paths(call, "accept");
    AUTO_FREE char *store = tenant_store_place(&call->realm->tenant);
    ExportOrder order = {
        .caller = &call->realm->caller,
        .id = ward.id,
        .paths = &paths,
        .accepted = &accepted,
        .skips_held = field_flag(call->body, "skip_held", false),
        .sha256 = field_text(call->body, "sha256"),
        .quota = tenant_allowance(&call->realm->tenant, ALLOWANCE_ARTIFACTS),
        .store = store,
        .petitioner = &(Petitioner){exporter_stays, &(Exporter){call, &ward}},
    };
    return export_files(ward.state, &order, report, error);
}

static int export(Call *call, Error *error)
{
    CLEANUP(export_report_done) ExportReport report = {0};
    if (read_export(call, error) < 0) {
        return -1;
    }
    PassageOutcome outcome = run_export(call, &report, error);
    if (outcome == PASSAGE_FAILED) {
        return blame(call, report.mistake, error);
    }
    json_t *answer = json_pack(
        "{sOsIsoso}", "artifacts", report.records, "held", (json_int_t)report.held, "findings",
        findings_to_json(&report.findings, MOST_FINDINGS), "notes", json_from_list(&report.notes));
    if (outcome == PASSAGE_DONE) {
        return call_reply_json(call, STATUS_CREATED, answer, error);
    }
    error->number = -STATUS_FORBIDDEN;
    json_object_update_new(answer, error_to_json(error));
    return call_reply_json(call, STATUS_FORBIDDEN, answer, error);
}

/* A key that runs sandboxes sees what it exported, and what came out of those that it holds. */
typedef struct {
    Call *call;
    List sandboxes; /* sorted */
    List ids;       /* of the artifacts, oldest first */
} Catalogue;

static void catalogue_done(Catalogue *catalogue)
{
    list_done(&catalogue->sandboxes);
    list_done(&catalogue->ids);
}

static int add_if_visible(const Artifact *artifact, void *context, Error *error)
{
    (void)error;
    Catalogue *catalogue = context;
    const Call *call = catalogue->call;
    if (call_has_role(call, ROLE_AUDIT) || text_equals(artifact->caller, call->realm->identity) ||
        list_search(&catalogue->sandboxes, artifact->sandbox)) {
        list_add(&catalogue->ids, artifact->id);
    }
    return 0;
}

static int catalogue_fill(Catalogue *catalogue, const ArtifactFilter *filter, Error *error)
{
    Realm *realm = catalogue->call->realm;
    AUTO_ENTRIES Entries leases = {0};
    if (store_expire(&realm->state, &realm->caller, error) < 0 ||
        leases_list(realm, &leases, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < leases.count; i++) {
        const char *holder = entry_text(&leases.items[i], "key");
        SandboxId id = lease_branch(&leases.items[i]);
        if (holder && text_equals(holder, realm->key.name)) {
            list_add(&catalogue->sandboxes, id.text);
        }
    }
    list_sort(&catalogue->sandboxes);
    return artifacts_each(&realm->state, filter, add_if_visible, catalogue, error);
}

static int add_record(const Artifact *artifact, void *page, Error *error)
{
    (void)error;
    return json_array_append_new(page, artifact_to_json(artifact));
}

static int list_artifacts(Call *call, Error *error)
{
    CLEANUP(catalogue_done) Catalogue catalogue = {.call = call};
    int64_t limit = USUAL_PAGE;
    int64_t offset = 0;
    if (call_query_number(call, "limit", LARGEST_PAGE, &limit, error) < 0 ||
        call_query_number(call, "offset", INT32_MAX, &offset, error) < 0 ||
        catalogue_fill(&catalogue, &(ArtifactFilter){.name = call_query(call, "name")}, error) <
            0) {
        return -1;
    }
    AUTO_JSON json_t *page = json_array();
    int64_t newest = (int64_t)catalogue.ids.count - 1 - offset;
    for (int64_t i = newest; i >= 0 && i > newest - limit; i--) {
        ArtifactFilter filter = {.id = catalogue.ids.items[i]};
        if (artifacts_each(&call->realm->state, &filter, add_record, page, error) < 0) {
            return -1;
        }
    }
    return call_reply_json(call, STATUS_OK, json_incref(page), error);
}

/* Visits the one that the route names by its whole ID, if the key may see it; else 404. */
static int visit_named(Call *call, ArtifactVisitor *visit, void *context, Error *error)
{
    CLEANUP(catalogue_done) Catalogue catalogue = {.call = call};
    ArtifactFilter filter = {.id = call->parameters.items[0]};
    SandboxId whole;
    if (sandbox_id_parse(filter.id, &whole) && catalogue_fill(&catalogue, &filter, error) < 0) {
        return -1;
    }
    if (catalogue.ids.count == 0) {
        return reject(error, STATUS_NOT_FOUND, "there is no artifact %.100s", filter.id);
    }
    return artifacts_each(&call->realm->state, &filter, visit, context, error);
}

static int take_record(const Artifact *artifact, void *record, Error *error)
{
    (void)error;
    return json_object_update_new(record, artifact_to_json(artifact));
}

static int take_statement(const Artifact *artifact, void *statement, Error *error)
{
    (void)error;
    return json_object_update_new(statement, artifact_to_statement(artifact));
}

static int reply_with(Call *call, ArtifactVisitor *take, Error *error)
{
    AUTO_JSON json_t *answer = json_object();
    return visit_named(call, take, answer, error) < 0
               ? -1
               : call_reply_json(call, STATUS_OK, json_incref(answer), error);
}

static int show_artifact(Call *call, Error *error)
{
    return reply_with(call, take_record, error);
}

static int show_statement(Call *call, Error *error)
{
    return reply_with(call, take_statement, error);
}

typedef struct {
    Realm *realm;
    int file;
    int64_t size;
    Nanoseconds time;
    char *name;
    SandboxId sandbox;
} Download;

static void download_done(Download *download)
{
    close_fd(&download->file);
    free(download->name);
}

/* One in a bucket other than the tenant's store would be fetched with the operator's credentials.
 */
static int open_download(const Artifact *artifact, void *context, Error *error)
{
    Download *download = context;
    if (!artifact->is_stored) {
        return reject(error, STATUS_CONFLICT, "artifact %s is in a bucket", artifact->id);
    }
    download->size = artifact->size;
    download->time = artifact->time;
    download->name = text_copy(artifact->name);
    sandbox_id_parse(artifact->sandbox, &download->sandbox);
    download->file = artifact_open(&download->realm->state, artifact, error);
    if (download->file < 0) {
        return artifact->destination ? reject_as(error, STATUS_UNAVAILABLE) : -1;
    }
    return 0;
}

static int send_content(Call *call, Error *error)
{
    CLEANUP(download_done) Download download = {call->realm, .file = -1};
    if (visit_named(call, open_download, &download, error) < 0) {
        return -1;
    }
    if (download.file < 0) {
        return reject(error, STATUS_NOT_FOUND, "the artifact has just been removed");
    }
    int is_answered = preconditions_judge(call, download.time, error);
    if (is_answered != 0) {
        return is_answered < 0 ? -1 : 0;
    }
    if (realm_audit(call->realm, &download.sandbox, "artifact.read", download.name,
                    json_pack("{ss}", "id", call->parameters.items[0]), error) < 0) {
        return -1;
    }
    call_begin_attachment(call, STATUS_OK, download.name, download.size);
    char piece[PIECE_SIZE];
    for (off_t offset = 0; offset < download.size;) {
        ssize_t size = pread(download.file, piece, sizeof piece, offset);
        if (size <= 0) {
            return fail_errno(error, "cannot read the artifact");
        }
        if (credentials_confirm(call, error) < 0 ||
            call_send(call, piece, (size_t)size, error) < 0) {
            return -1;
        }
        offset += size;
    }
    return 0;
}

static int remove_artifact(Call *call, Error *error)
{
    Realm *realm = call->realm;
    AUTO_JSON json_t *record = json_object();
    if (visit_named(call, take_record, record, error) < 0 ||
        store_remove(&realm->state, &call->parameters, &realm->caller, error) < 0) {
        return -1;
    }
    safekeeping_sweep(realm);
    return call_reply_empty(call, STATUS_NO_CONTENT, error);
}

const Operation ARTIFACT_OPERATIONS[] = {
    {"POST", "/cordon/v1/sandboxes/{id}/export", export, FOR_ROLES(ROLE_RUN | ROLE_ADMIN)},
    {"GET", "/cordon/v1/artifacts", list_artifacts, FOR_ROLES(ROLE_RUN | ROLE_AUDIT)},
    {"GET", "/cordon/v1/artifacts/{id}", show_artifact, FOR_ROLES(ROLE_RUN | ROLE_AUDIT)},
    {"GET", "/cordon/v1/artifacts/{id}/content", send_content, FOR_ROLES(ROLE_RUN | ROLE_AUDIT)},
    {"GET", "/cordon/v1/artifacts/{id}/statement", show_statement,
     FOR_ROLES(ROLE_RUN | ROLE_AUDIT)},
    {"DELETE", "/cordon/v1/artifacts/{id}", remove_artifact, FOR_ROLES(ROLE_ADMIN)},
    {0},
};
