#include "artifacts/delivery.h"

#include <string.h>
#include <sys/file.h>
#include <sys/param.h>

#include "artifacts/store.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "export/transfer.h"
#include "storage/bucket.h"
#include "storage/stowed.h"

/* A record is made to be shown to others. */
#define WITHHELD "(withheld: it holds a secret)"

/* A file or a link that goes. */
typedef struct {
    size_t position;
    char *file; /* its contents, in the spool */
    char *destination;
    const char *type;
    uint64_t size;
    Digest digest;
} Item;

typedef struct {
    Item *items;
    size_t count;
    uint64_t size;
} Manifest;

static void manifest_done(Manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++) {
        free(manifest->items[i].file);
        free(manifest->items[i].destination);
    }
    free(manifest->items);
}

static int digest_of_host(const Parcel *parcel, const Change *change, Digest *digest)
{
    if (S_ISLNK(change->old_mode)) {
        AUTO_FREE char *target = read_link(parcel->roots.hosts[0], change->path);
        *digest = digest_of(target, target ? strlen(target) : 0);
        return target ? 0 : -1;
    }
    AUTO_CLOSE int file = open_regular(parcel->roots.hosts[0], change->path);
    return file < 0 ? -1 : digest_of_file(file, digest);
}

static Standing standing_in_directory(const Delivery *delivery, const Change *change)
{
    const Parcel *parcel = delivery->parcel;
    Standing standing = change_standing(&parcel->stage, &parcel->roots, change);
    if (standing != STANDING_PENDING || change->old_mode == 0) {
        return standing;
    }
    Digest digest;
    Error ignored;
    bool is_kept = !S_ISDIR(change->new_mode) && digest_of_host(parcel, change, &digest) == 0 &&
                   artifacts_need(delivery->state, digest.text, &ignored) == 1;
    return is_kept ? STANDING_PENDING : STANDING_CONFLICT;
}

static Standing *standings_in_directory(const Delivery *delivery)
{
    const Stage *stage = &delivery->parcel->stage;
    Standing *standings = allocate(stage->change_count * sizeof *standings);
    for (size_t i = 0; i < stage->change_count; i++) {
        if (stage->changes[i].course == COURSE_GOES) {
            standings[i] = standing_in_directory(delivery, &stage->changes[i]);
        }
    }
    return standings;
}

static char *name_obstacles(const Stage *stage, const Standing *standings)
{
    char *names = conflicts_name(stage, standings, STANDING_CONFLICT);
    return names ? names : conflicts_name(stage, standings, STANDING_FORBIDDEN);
}

char *delivery_find_obstacles(const Delivery *delivery)
{
    AUTO_FREE Standing *standings = delivery->directory ? standings_in_directory(delivery) : NULL;
    return standings ? name_obstacles(&delivery->parcel->stage, standings) : NULL;
}

static int deliver_to_directory(const Delivery *delivery, Error *error)
{
    /* Two exports from one sandbox would share the name of their temporary files. */
    Roots *roots = &delivery->parcel->roots;
    close_fd(&roots->hosts[0]);
    if (make_directories(AT_FDCWD, delivery->directory, ACCESSPERMS) == 0) {
        roots->hosts[0] = open(delivery->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (roots->hosts[0] < 0 || flock(roots->hosts[0], LOCK_EX) < 0) {
        return fail_errno(error, "cannot export to %s", delivery->directory);
    }

    const Stage *stage = &delivery->parcel->stage;
    AUTO_FREE Standing *standings = standings_in_directory(delivery);
    AUTO_FREE char *obstacles = name_obstacles(stage, standings);
    if (obstacles) {
        return fail(error, "%s has changed meanwhile: %s", delivery->directory, obstacles);
    }
    return transfer_changes(stage, roots, standings, error);
}

static int deliver_to_bucket(const Delivery *delivery, const Manifest *manifest, Error *error)
{
    AUTO_BUCKET Bucket *bucket = bucket_open(manifest->size, error);
    for (size_t i = 0; bucket && i < manifest->count; i++) {
        const Item *item = &manifest->items[i];
        AUTO_CLOSE int file = open_regular(delivery->parcel->spool.directory, item->file);
        BucketObject object = {item->destination, file, item->size, item->digest, item->type};
        if (file < 0) {
            return fail_errno(error, "cannot read the copy for %s", item->destination);
        }
        if (bucket_put(bucket, &object, error) < 0) {
            return -1;
        }
    }
    return bucket ? 0 : -1;
}

static int stow_items(const Delivery *delivery, const Manifest *manifest, Error *error)
{
    AUTO_BUCKET Bucket *bucket = bucket_open(0, error);
    for (size_t i = 0; bucket && i < manifest->count; i++) {
        Item *item = &manifest->items[i];
        AUTO_FREE char *what = text_format(STOWED_ARTIFACTS "%s", item->digest.text);
        AUTO_CLOSE int file = open_regular(delivery->parcel->spool.directory, item->file);
        Stowing stowing = {delivery->store, what,
                           .object = {NULL, file, item->size, item->digest, item->type}};
        item->destination = stowed_url(delivery->store, what);
        if (file < 0) {
            return fail_errno(error, "cannot read the copy for %s", item->destination);
        }
        if (stowed_put(delivery->state, bucket, &stowing, error) < 0) {
            return -1;
        }
    }
    return bucket ? 0 : -1;
}

static int measure(const Delivery *delivery, const Change *change, Item *item)
{
    const Parcel *parcel = delivery->parcel;
    if (S_ISLNK(change->new_mode)) {
        AUTO_FREE char *target = read_link(parcel->roots.uppers[0], change->path);
        item->file = text_format("link-%zu", item->position);
        item->type = "inode/symlink";
        if (!target || create_file(parcel->spool.directory, item->file, 0600, target) < 0) {
            return -1;
        }
    } else {
        item->file = path_join(PARCEL_FILES, change->path);
        item->type = delivery->passage->types[item->position];
    }

    AUTO_CLOSE int file = open_regular(parcel->spool.directory, item->file);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0) {
        return -1;
    }
    item->size = (uint64_t)status.st_size;
    return digest_of_file(file, &item->digest);
}

static int draw_up(const Delivery *delivery, Manifest *manifest, Error *error)
{
    const Stage *stage = &delivery->parcel->stage;
    const char *place = delivery->bucket ? delivery->bucket : delivery->directory;
    for (size_t i = 0; i < stage->change_count; i++) {
        const Change *change = &stage->changes[i];
        if (change->course != COURSE_GOES ||
            !(S_ISREG(change->new_mode) || S_ISLNK(change->new_mode))) {
            continue;
        }
        Item item = {.position = i, .destination = place ? path_join(place, change->path) : NULL};
        int result = measure(delivery, change, &item);
        APPEND(manifest->items, manifest->count, item);
        if (result < 0) {
            return fail_errno(error, "cannot read the copy of %.300s", change->path);
        }
        manifest->size += item.size;
    }
    return 0;
}

/* The findings are in the order of the changes, so `next` only moves on. */
static json_t *findings_of(const Findings *findings, size_t position, size_t *next,
                           bool *is_approved)
{
    json_t *array = json_array();
    for (; *next < findings->count && findings->items[*next].position <= position; (*next)++) {
        const Finding *finding = &findings->items[*next];
        if (finding->position == position) {
            json_array_append_new(array, finding_to_json(finding));
            *is_approved |= finding->is_accepted;
        }
    }
    for (size_t i = findings->count; i > 0 && findings->items[i - 1].position == WHOLE_POSITION;
         i--) {
        json_array_append_new(array, finding_to_json(&findings->items[i - 1]));
        *is_approved |= findings->items[i - 1].is_accepted;
    }
    return array;
}

static int record_item(const Delivery *delivery, const Item *item, size_t *next_finding,
                       json_t *records, Error *error)
{
    const Stage *stage = &delivery->parcel->stage;
    Nanoseconds retention = retention_period(&delivery->passage->policy->retention, KEPT_ARTIFACTS);
    Nanoseconds now = clock_wall();
    bool is_approved = false;
    AUTO_JSON json_t *findings =
        findings_of(delivery->findings, item->position, next_finding, &is_approved);
    AUTO_FREE char *line = json_to_line(findings);

    Artifact artifact = {
        .name = stage->changes[item->position].path,
        .sha256 = item->digest.text,
        .size = (int64_t)item->size,
        .type = item->type,
        .mode = stage->changes[item->position].new_mode,
        .sandbox = stage->id.text,
        .caller = delivery->passage->caller->identity,
        .user = stage->user,
        .agent = stage->agent,
        .task = stage->task,
        .command = *delivery->passage->withholds_command ? WITHHELD : stage->command,
        .time = now,
        .expires = retention > 0 && retention < INT64_MAX - now ? now + retention : 0,
        .findings = line,
        .decision = is_approved ? "approved" : "allow",
        .destination = item->destination,
        .is_stored = !delivery->bucket,
    };
    return store_add(delivery->state, &artifact, delivery->parcel->spool.directory, item->file,
                     records, error);
}

static int require_room(const Delivery *delivery, const Manifest *manifest, Error *error)
{
    int64_t total = delivery->quota > 0 ? artifacts_measure(delivery->state, error) : 0;
    if (total < 0 || delivery->quota == 0) {
        return total < 0 ? -1 : 0;
    }
    for (size_t i = 0; i < manifest->count; i++) {
        total += MAX((int64_t)manifest->items[i].size, ARTIFACT_LEAST_COST);
    }
    if (total <= delivery->quota) {
        return 0;
    }
    AUTO_FREE char *quota = format_size((uint64_t)delivery->quota);
    error_set(error, "nothing was exported: the artifacts would take more than %s", quota);
    error->number = EDQUOT;
    return -1;
}

static int record_all(const Delivery *delivery, const Manifest *manifest, json_t *records,
                      Error *error)
{
    if (require_room(delivery, manifest, error) < 0) {
        return -1;
    }
    size_t next_finding = 0;
    for (size_t i = 0; i < manifest->count; i++) {
        if (record_item(delivery, &manifest->items[i], &next_finding, records, error) < 0) {
            return -1;
        }
    }
    return store_flush(delivery->state, error);
}

/* Nothing goes to the bucket that the quota would then refuse. */
static int deliver_to_store(const Delivery *delivery, const Manifest *manifest, Error *error)
{
    if (require_room(delivery, manifest, error) < 0) {
        return -1;
    }
    if (stow_items(delivery, manifest, error) < 0) {
        error_prefix(error, "nothing was exported: the tenant's store");
        error->number = ECOMM;
        return -1;
    }
    return 0;
}

static int deliver_and_record(const Delivery *delivery, json_t *records, Error *error)
{
    State *state = delivery->state;
    CLEANUP(manifest_done) Manifest manifest = {0};
    if (draw_up(delivery, &manifest, error) < 0 ||
        (delivery->directory && deliver_to_directory(delivery, error) < 0) ||
        (delivery->store && deliver_to_store(delivery, &manifest, error) < 0) ||
        (delivery->bucket && deliver_to_bucket(delivery, &manifest, error) < 0)) {
        return -1;
    }
    if (!delivery->bucket && syncfs(delivery->parcel->spool.directory) < 0) {
        return fail_errno(error, "cannot write the artifacts to disk");
    }
    if (database_begin(state, error) < 0 ||
        database_end(state, record_all(delivery, &manifest, records, error), error) < 0) {
        json_array_clear(records);
        return -1;
    }
    return database_flush(state, error);
}

int delivery_make(const Delivery *delivery, json_t *records, Error *error)
{
    if (!delivery->store) {
        return deliver_and_record(delivery, records, error);
    }
    if (stowed_begin(delivery->state, error) < 0) {
        return -1;
    }
    int result = deliver_and_record(delivery, records, error);
    stowed_end(delivery->state);
    return result;
}
