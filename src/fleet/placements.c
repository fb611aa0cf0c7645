#include "fleet/placements.h"

#include "base/text.h"
#include "fleet/records.h"
#include "fleet/waiting.h"

int placement_load(State *top, const SandboxId *id, Placement *placement, Error *error)
{
    return entry_load(top, KIND_PLACEMENT, id->text, placement, error);
}

const char *placement_loss(const Placement *placement)
{
    return entry_text(placement, "lost");
}

void placement_note_loss(Placement *placement, const char *reason)
{
    json_object_set_new(placement->body, "lost", json_from_text(reason));
    placement->due = clock_wall();
}

int placement_update(State *top, const SandboxId *id, json_t *changes, Error *error)
{
    return record_update(top, KIND_PLACEMENT, id->text, changes, error);
}

int placement_mark_started(State *top, const SandboxId *id, Error *error)
{
    int found = placement_update(top, id, json_pack("{sb}", "started", true), error);
    return found == 0 ? fail(error, "the sandbox has no place on a worker") : -(found < 0);
}

static int mark_lost(State *top, const SandboxId *id, const char *reason, Error *error)
{
    AUTO_ENTRY Placement placement = {0};
    int found = placement_load(top, id, &placement, error);
    if (found <= 0 || placement_loss(&placement)) {
        return found < 0 ? -1 : 0;
    }
    placement_note_loss(&placement, reason);
    if (entry_save(top, KIND_PLACEMENT, &placement, error) < 0) {
        return -1;
    }
    return worker_mark_untidy(top, placement.owner, error);
}

int placement_lose(State *top, const SandboxId *id, const char *reason, Error *error)
{
    Deal deal;
    return deal_begin(&deal, top, error) < 0
               ? -1
               : deal_end(&deal, mark_lost(top, id, reason, error), error);
}

static int vacate(State *top, const SandboxId *id, Release release, Error *error)
{
    AUTO_ENTRY Placement placement = {0};
    int found = placement_load(top, id, &placement, error);
    if (found <= 0) {
        return found;
    }

    /* A deputy that was killed has left it, and there may have been no other since. */
    AUTO_FREE char *inlet = text_format(STATE_INLETS "/%s", id->text);
    unlinkat(top->directory, inlet, 0);

    if (entry_delete(top, KIND_PLACEMENT, id->text, error) < 0) {
        return -1;
    }
    if (placement_loss(&placement)) {
        return 0;
    }
    return release == RELEASE_UNSURE
               ? worker_mark_untidy(top, placement.owner, error)
               : waiting_dispatch(top, entry_text(&placement, "environment"), error);
}

int placement_release(State *top, const SandboxId *id, Release release, Error *error)
{
    Deal deal;
    return deal_begin(&deal, top, error) < 0
               ? -1
               : deal_end(&deal, vacate(top, id, release, error), error);
}

static int count_for_tenant(State *top, const char *worker, const char *tenant, Error *error)
{
    AUTO_ENTRIES Entries placements = {0};
    if (entries_list_lasting(top, KIND_PLACEMENT, worker, &placements, error) < 0) {
        return -1;
    }
    int count = 0;
    for (size_t i = 0; i < placements.count; i++) {
        count += text_equals(entry_text(&placements.items[i], "tenant"), tenant);
    }
    return count;
}

int placements_count(State *top, const char *worker, const char *tenant, Error *error)
{
    if (tenant) {
        return count_for_tenant(top, worker, tenant, error);
    }
    AUTO_QUERY Query query = {0};
    const char *sql =
        "SELECT count(*) FROM entries WHERE kind = '" KIND_PLACEMENT "' AND owner = ? AND due = 0";
    if (query_prepare(&query, top, sql, error) < 0) {
        return -1;
    }
    query_bind_text(&query, worker);
    return query_step(&query, error) < 0 ? -1 : (int)query_take_number(&query);
}
