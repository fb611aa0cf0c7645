#include "quarantine/evidence.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/account.h"
#include "base/durability.h"
#include "base/escape.h"
#include "base/file.h"
#include "base/owners.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "db/audit.h"
#include "db/branches.h"
#include "db/stages.h"
#include "incident/impact.h"
#include "layers/store.h"
#include "limits/members.h"
#include "named/far_files.h"
#include "quarantine/jailer.h"

enum { EVIDENCE_VERSION = 1, TAR_FAILED = 2 };

typedef struct {
    State *state;
    const SandboxId *id;
    int directory;
} Bundle;

static int open_part(const Bundle *bundle, const char *name, Error *error)
{
    int file = openat(bundle->directory, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return file < 0 ? fail_errno(error, "cannot write %s", name) : file;
}

/* It takes over `value`. */
static int write_line(int file, json_t *value, Error *error)
{
    AUTO_JSON json_t *owned = value;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT | JSON_ENSURE_ASCII);
    AUTO_FREE char *line = text_format("%s\n", text);
    return write_all(file, line, strlen(line)) < 0 ? fail_errno(error, "cannot write") : 0;
}

/* `value` is NULL after a failure to make it. */
static int write_object(const Bundle *bundle, const char *name, json_t *value, Error *error)
{
    AUTO_JSON json_t *owned = value;
    AUTO_CLOSE int file = owned ? open_part(bundle, name, error) : -1;
    return file < 0 ? -1 : write_line(file, json_incref(owned), error);
}

static int write_record(const AuditRecord *record, void *file, Error *error)
{
    return write_line(*(int *)file, audit_record_to_json(record), error);
}

static int write_audit(const Bundle *bundle, AuditPosition *head, Error *error)
{
    AUTO_CLOSE int file = open_part(bundle, "audit.jsonl", error);
    AuditFilter filter = {.values = {[AUDIT_SANDBOX] = bundle->id->text}};
    int has_more = file < 0 ? -1 : 1;
    while (has_more > 0) {
        has_more = audit_advance(bundle->state, head, &filter, write_record, &file, error);
    }
    return has_more;
}

static json_t *describe_process(int processes, const char *number)
{
    AUTO_FREE char *status_path = text_format("%s/status", number);
    AUTO_FREE char *words_path = text_format("%s/cmdline", number);
    AUTO_FREE char *program_path = text_format("%s/exe", number);
    AUTO_FREE char *program = read_link(processes, program_path);
    AUTO_BUFFER Buffer status = {0};
    AUTO_BUFFER Buffer words = {0};
    read_file(processes, status_path, MIB, &status);
    read_file(processes, words_path, 4 * MIB, &words);

    json_t *command = json_array();
    for (size_t start = 0; start < words.size; start += strlen(words.data + start) + 1) {
        json_array_append_new(command, json_from_text(words.data + start));
    }
    return json_pack("{sIsIsoso}", "pid", (json_int_t)strtoll(number, NULL, 10), "parent",
                     (json_int_t)text_labelled_number(buffer_text(&status), "PPid:"), "program",
                     json_from_text(program), "command", command);
}

static int write_processes(const Bundle *bundle, int processes, Error *error)
{
    AUTO_CLOSE int file = open_part(bundle, "processes.jsonl", error);
    AUTO_MEMBERS Members all = members_list(processes);
    if (file < 0) {
        return -1;
    }
    if (all.numbers.count == 0) {
        return fail(error, "cannot list its processes");
    }
    for (size_t i = 0; i < all.numbers.count; i++) {
        if (write_line(file, describe_process(all.proc, all.numbers.items[i]), error) < 0) {
            return -1;
        }
    }
    return 0;
}

/* tar follows no link, and notes in its log what it could not read. */
static int run_tar(void *tar, Error *error)
{
    pid_t pid = helper_start(tar, error);
    if (pid < 0) {
        return -1;
    }
    return process_wait(pid) < TAR_FAILED ? 0 : fail(error, "see tar.log");
}

static int write_archive(const Bundle *bundle, const char *name, const char *top, const List *paths,
                         Error *error)
{
    AUTO_LIST List words =
        list_split("tar -cf - --sparse --xattrs --xattrs-include=* --one-file-system "
                   "--ignore-failed-read --warning=no-file-ignored --",
                   ' ');
    list_add_all(&words, paths);
    AUTO_CLOSE int archive = open_part(bundle, name, error);
    AUTO_CLOSE int log = archive < 0 ? -1 : open_part(bundle, "tar.log", error);
    AUTO_CLOSE int place = log < 0 ? -1 : open(top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (place < 0) {
        return log < 0 ? -1 : fail_errno(error, "cannot open %s", top);
    }

    /* From another user namespace, a process's root can be reached only by a descriptor. */
    FdPath way = fd_path(place);
    Helper tar = {
        .arguments = (const char *const *)words.items,
        .environment = (const char *const[]){NULL},
        .input = -1,
        .output = archive,
        .errors = log,
        .directory = way.text,
    };
    /* So that no mode keeps anything out, whichever of the sandbox's users set it. */
    int result = owners_run(run_tar, &tar, error);
    return result < 0 ? fail_within(error, "%s is not whole", name) : 0;
}

/* What lies in memory goes with the sandbox. A home that is the host's, or a layer, does not. */
typedef struct {
    int root;
    const char *places[4];
    bool is_in_memory[4];
} Scratch;

static int examine_scratch(void *context, Error *error)
{
    (void)error;
    Scratch *scratch = context;
    for (size_t i = 0; i < LENGTH(scratch->places) && scratch->places[i]; i++) {
        const char *path = scratch->places[i] + 1;
        AUTO_CLOSE int place = open_exactly(scratch->root, path, O_PATH | O_DIRECTORY);
        struct statfs system;
        scratch->is_in_memory[i] =
            *path && fstatfs(place, &system) == 0 && system.f_type == TMPFS_MAGIC;
    }
    return 0;
}

static int list_scratch(const char *root, List *paths, Error *error)
{
    AUTO_FREE char *home = account_home();
    AUTO_CLOSE int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    Scratch scratch = {.root = top, .places = {"/tmp", "/var/tmp", "/dev/shm", home}};
    if (owners_fetch(examine_scratch, &scratch, sizeof scratch, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < LENGTH(scratch.places); i++) {
        if (scratch.is_in_memory[i]) {
            list_add(paths, scratch.places[i] + 1);
        }
    }
    return 0;
}

static int write_live_parts(const Bundle *bundle, Error *error)
{
    AUTO_CLOSE int directory = state_open_running(bundle->state, bundle->id);
    CLEANUP(sighting_done) Instance instance = INSTANCE_NONE;
    bool is_held =
        state_is_claimed(bundle->state, bundle->id) || state_is_occupied(bundle->state, bundle->id);
    if (!is_held || !sighting_take(directory, &instance)) {
        return 0;
    }
    if (write_processes(bundle, instance.processes, error) < 0) {
        return -1;
    }

    /* Its root directory is the host's, and all that it has of its own lies here. */
    AUTO_FREE char *enclosure = path_join(fd_path(directory).text, ENCLOSURE_NAME);
    if (access(enclosure, F_OK) == 0) {
        return write_archive(bundle, "scratch.tar", enclosure, &(List){(char *[]){"."}, 1}, error);
    }
    AUTO_FREE char *root = text_format("/proc/%d/root", instance.pid);
    AUTO_LIST List paths = {0};
    if (list_scratch(root, &paths, error) < 0) {
        return -1;
    }
    return paths.count > 0 ? write_archive(bundle, "scratch.tar", root, &paths, error) : 0;
}

static void add_if_present(const State *state, char *path, List *paths)
{
    AUTO_FREE char *owned = path;
    if (faccessat(state->directory, owned, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        list_add(paths, owned);
    }
}

/* Only the layers: beside them lie the traces of its secrets. An image is not its work. */
static int list_written(const Bundle *bundle, List *paths, Error *error)
{
    AUTO_BRANCH Branch branch = {0};
    int is_named = branch_load(bundle->state, bundle->id, &branch, error);
    Error obstacle;
    if (is_named > 0 && far_files_gather(bundle->state, &branch, FETCH_TO_LOOK, &obstacle) < 0) {
        notice("the bundle has only the files that were here already: %s", obstacle.message);
        json_t *gap = json_pack("{so}", "files", json_from_text(obstacle.message));
        if (write_object(bundle, "incomplete.json", gap, error) < 0) {
            return -1;
        }
    }
    for (Part part = 0; is_named > 0 && part < PART_COUNT; part++) {
        const List *layers = &branch.stacks[part].layers;
        for (size_t i = part == PART_SYSTEM && branch.image ? 1 : 0; i < layers->count; i++) {
            add_if_present(bundle->state, text_format(STATE_LAYERS "/%s/upper", layers->items[i]),
                           paths);
            add_if_present(bundle->state,
                           text_format(STATE_LAYERS "/%s/" LAYER_INVENTORY, layers->items[i]),
                           paths);
        }
    }
    for (size_t root = 0; is_named == 0 && root < STAGED_PARTS; root++) {
        AUTO_FREE char *upper = stage_upper_path(root);
        const char *id = bundle->id->text;
        add_if_present(bundle->state, text_format(STATE_RUNNING "/%s/%s", id, upper), paths);
        add_if_present(bundle->state, text_format(STATE_STAGED "/%s/%s", id, upper), paths);
    }
    return is_named < 0 ? -1 : 0;
}

static json_t *make_manifest(const Bundle *bundle, const AuditPosition *head, Error *error)
{
    AUTO_LIST List names = {0};
    AUTO_JSON json_t *digests = json_object();
    int result = list_directory(bundle->directory, "", &names);
    list_sort(&names);
    for (size_t i = 0; result == 0 && i < names.count; i++) {
        AUTO_CLOSE int file = open_regular(bundle->directory, names.items[i]);
        Digest digest = {0};
        result = file < 0 || fsync(file) < 0 ? -1 : digest_of_file(file, &digest);
        json_object_set_new(digests, names.items[i], json_string(digest.text));
    }
    if (result < 0) {
        error_set_errno(error, "cannot read it back");
        return NULL;
    }
    AUTO_FREE char *now = clock_format(clock_wall());
    return json_pack("{sisssssssO}", "version", EVIDENCE_VERSION, "sandbox", bundle->id->text,
                     "time", now, "audit_head", head->hash.text, "sha256", digests);
}

/* The manifest comes last, so a bundle that lacks it is not whole. */
static json_t *fill(const Bundle *bundle, Error *error)
{
    State *state = bundle->state;
    AuditPosition head = {0};
    AUTO_LIST List written = {0};
    if (write_live_parts(bundle, error) < 0 || list_written(bundle, &written, error) < 0 ||
        (written.count > 0 &&
         write_archive(bundle, "files.tar", state->path, &written, error) < 0) ||
        write_object(bundle, "impact.json", impact_of_sandbox(state, bundle->id, error), error) <
            0 ||
        write_audit(bundle, &head, error) < 0) {
        return NULL;
    }
    AUTO_JSON json_t *manifest = make_manifest(bundle, &head, error);
    return write_object(bundle, "manifest.json", json_incref(manifest), error) < 0
               ? NULL
               : json_incref(manifest);
}

int evidence_write(State *state, const Caller *caller, const SandboxId *id, const char *path,
                   Error *error)
{
    AUTO_FREE char *whole = from_current_directory(path);
    AUTO_CLOSE int directory = mkdir(whole, S_IRWXU) < 0
                                   ? -1
                                   : open(whole, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0) {
        return fail_errno(error, "cannot make the directory %s for the evidence", path);
    }
    AUTO_JSON json_t *manifest = fill(&(Bundle){state, id, directory}, error);
    if (!manifest) {
        return fail_within(error, "the evidence in %s", path);
    }
    AUTO_CLOSE int last = open_regular(directory, "manifest.json");
    if (last < 0 || fsync(last) < 0 || sync_directory(directory, "") < 0 ||
        sync_directory(directory, "..") < 0) {
        return fail_errno(error, "cannot write the evidence in %s to the disk", path);
    }

    struct stat log;
    if (fstatat(directory, "tar.log", &log, 0) == 0 && log.st_size > 0) {
        notice("some files could not be read whole; see %s/tar.log", path);
    }
    AuditEvent event = {caller,  id, "quarantine.evidence", whole, {.verdict = VERDICT_ALLOW},
                        manifest};
    return audit_append(state, &event, error);
}
