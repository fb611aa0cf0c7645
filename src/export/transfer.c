#include "export/transfer.h"

#include <stdio.h>

#include "base/file.h"
#include "base/first_names.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/text.h"
#include "export/change.h"
#include "export/disks.h"
#include "export/git_data.h"

typedef struct {
    const Stage *stage;
    const Roots *roots;
    FirstNames first_names; /* a Change for each staged file with several names */
} Transfer;

/* One change at its place on the host. */
typedef struct {
    Transfer *transfer;
    const Change *change;
    int upper_root;
    int parent;
    const char *name;
    const char *temporary;
    struct stat owner; /* whose the result should be */
} Place;

typedef int Step(const Place *place);

static void transfer_done(Transfer *transfer)
{
    first_names_done(&transfer->first_names);
}

static char *temporary_name(const Stage *stage)
{
    return text_format(".cordon-%s.tmp", stage->id.text);
}

static int remove_temporary(const Place *place)
{
    int number = errno;
    if (unlinkat(place->parent, place->temporary, 0) < 0 && errno == EISDIR) {
        unlinkat(place->parent, place->temporary, AT_REMOVEDIR);
    }
    errno = number;
    return 0;
}

static bool needs_removal(const Change *change)
{
    return change->old_mode != 0 && change_alters_kind(change);
}

/* What follows for a change from those above it. */
typedef struct {
    /*
     * Something new takes its place, or that of a directory above, so it is removed early. All else
     * goes once what stands for it has come: a moved file's new name, or an object's pack.
     */
    bool is_in_the_way;
    bool follows_removal; /* its own, or that of a directory above */
} Situation;

/* A directory comes before what it holds. The caller frees the result. */
static Situation *list_situations(const Stage *stage)
{
    Situation *all = allocate(stage->change_count * sizeof *all);
    for (size_t i = 0; i < stage->change_count; i++) {
        const Change *change = &stage->changes[i];
        const Change *above = stage_find_above(stage, change);
        Situation outer = above ? all[above - stage->changes] : (Situation){0};
        all[i].is_in_the_way =
            needs_removal(change) && (change->new_mode != 0 || outer.is_in_the_way);
        all[i].follows_removal = needs_removal(change) || outer.follows_removal;
    }
    return all;
}

static bool needs_early_removal(const Change *change, Situation situation)
{
    return needs_removal(change) && situation.is_in_the_way;
}

static bool needs_late_removal(const Change *change, Situation situation)
{
    return needs_removal(change) && !situation.is_in_the_way;
}

/* After an interruption the new kind may be there already, and must stay. */
static int remove_old(const Place *place)
{
    int flags = S_ISDIR(place->change->old_mode) ? AT_REMOVEDIR : 0;
    if (unlinkat(place->parent, place->name, flags) == 0) {
        return 0;
    }
    return errno == ENOENT || (errno == EISDIR && S_ISDIR(place->change->new_mode)) ? 0 : -1;
}

/* Root gives files to the workspace's owner. Anyone keeps the group of what they replace. */
static int give_to_owner(const Place *place, int fd)
{
    const struct stat *owner = &place->owner;
    if (geteuid() == 0) {
        return fchownat(fd, "", owner->st_uid, owner->st_gid, AT_EMPTY_PATH);
    }
    if (place->change->old_mode == 0 ||
        fchownat(fd, "", (uid_t)-1, owner->st_gid, AT_EMPTY_PATH) == 0) {
        return 0;
    }
    return errno == EPERM ? 0 : -1;
}

/* The first change that was offered with this staged file, which may be `change` itself. */
static const Change *first_name_of(Transfer *transfer, const Change *change)
{
    struct stat status;
    if (!S_ISREG(change->new_mode) ||
        stat_exactly(transfer->roots->uppers[change->root], change->path, &status) < 0 ||
        status.st_nlink == 1) {
        return change;
    }

    return first_names_offer(&transfer->first_names, &status, change);
}

/* The disk limit counted such a file once, and a copy for each name could fill the host's disk. */
static bool link_to_first_name(const Place *place, const struct stat *staged)
{
    const Change *first = first_name_of(place->transfer, place->change);
    if (first == place->change) {
        return false;
    }
    AUTO_CLOSE int file =
        open_exactly(place->transfer->roots->hosts[first->root], first->path, O_PATH);
    struct stat status;
    return file >= 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_size == staged->st_size &&
           nanoseconds_from(status.st_mtim) == nanoseconds_from(staged->st_mtim) &&
           linkat(AT_FDCWD, fd_path(file).text, place->parent, place->temporary,
                  AT_SYMLINK_FOLLOW) == 0;
}

static int write_file(const Place *place)
{
    AUTO_CLOSE int source = open_regular(place->upper_root, place->change->path);
    struct stat status;
    if (source < 0 || fstat(source, &status) < 0) {
        return -1;
    }
    if (status.st_nlink > 1 && link_to_first_name(place, &status)) {
        return 0;
    }

    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    AUTO_CLOSE int target = openat(place->parent, place->temporary, flags, 0600);
    if (target < 0 || copy_contents(source, target) < 0 || give_to_owner(place, target) < 0 ||
        fchmod(target, place->change->new_mode & PERMISSION_BITS) < 0) {
        return -1;
    }
    /* Build tools go by these times, so what was built inside stays up to date. */
    return futimens(target, (struct timespec[]){status.st_atim, status.st_mtim});
}

static int write_link(const Place *place)
{
    AUTO_FREE char *target = read_link(place->upper_root, place->change->path);
    return target ? symlinkat(target, place->parent, place->temporary) : -1;
}

static int make_other_than_file(const Place *place)
{
    mode_t mode = place->change->new_mode;
    if (S_ISDIR(mode)) {
        /* Near its final mode, which an export that is run again would take for the host's own. */
        return mkdirat(place->parent, place->temporary, S_IRWXU | (mode & 0755));
    }
    if (S_ISLNK(mode)) {
        return write_link(place);
    }
    if (mkfifoat(place->parent, place->temporary, 0) < 0) {
        return -1;
    }
    return change_mode(place->parent, place->temporary, mode & PERMISSION_BITS);
}

static int make_temporary(const Place *place)
{
    mode_t type = place->change->new_mode & S_IFMT;
    if (type == S_IFREG) {
        return write_file(place);
    }

    int result = make_other_than_file(place);
    AUTO_CLOSE int made = result < 0 ? -1 : open_exactly(place->parent, place->temporary, O_PATH);
    struct stat status;
    if (made < 0 || fstat(made, &status) < 0) {
        return -1;
    }
    /* The directory's owner could have put a file of root's there, to be given to them. */
    if ((status.st_mode & S_IFMT) != type) {
        errno = ESTALE;
        return -1;
    }
    return give_to_owner(place, made);
}

static bool needs_creation(const Change *change)
{
    return change->new_mode != 0 && !(S_ISDIR(change->old_mode) && S_ISDIR(change->new_mode));
}

/* Wherever apply is stopped, no reference and no index names an object that is missing. */
static bool is_created_late(const Change *change)
{
    return !S_ISDIR(change->new_mode) && change_is_git_data(change) &&
           !change_is_git_object(change);
}

/* These come first, since one may hold what another change is about to replace. */
static bool takes_a_free_place(const Change *change, Situation situation)
{
    return change->old_mode == 0 && !situation.follows_removal;
}

static bool needs_addition(const Change *change, Situation situation)
{
    return needs_creation(change) && !is_created_late(change) &&
           takes_a_free_place(change, situation);
}

static bool needs_replacement(const Change *change, Situation situation)
{
    return needs_creation(change) && !is_created_late(change) &&
           !takes_a_free_place(change, situation);
}

static bool needs_late_creation(const Change *change, Situation situation)
{
    (void)situation;
    return needs_creation(change) && is_created_late(change);
}

/* Asked after the copy is made, so that it covers all the time since the gate read the file. */
static int require_as_examined(const Place *place)
{
    if (change_stamp(place->transfer->roots, place->change) != place->change->stamp) {
        errno = ESTALE;
        return -1;
    }
    return 0;
}

/* Even a directory comes by a rename, so that it is never seen without its owner. */
static int create_new(const Place *place)
{
    struct stat status;
    if (S_ISDIR(place->change->new_mode) &&
        stat_exactly(place->parent, place->name, &status) == 0 && S_ISDIR(status.st_mode)) {
        return 0;
    }

    remove_temporary(place);
    if (make_temporary(place) < 0 || require_as_examined(place) < 0 ||
        renameat(place->parent, place->temporary, place->parent, place->name) < 0) {
        remove_temporary(place);
        return -1;
    }
    return 0;
}

static bool needs_directory_mode(const Change *change, Situation situation)
{
    (void)situation;
    return S_ISDIR(change->new_mode);
}

/* A setgid bit that the host's directory has, or inherited, is the host's business. */
static int set_directory_mode(const Place *place)
{
    struct stat status;
    if (stat_exactly(place->parent, place->name, &status) < 0) {
        return -1;
    }
    mode_t kept = status.st_mode & S_ISGID;
    return change_mode(place->parent, place->name, kept | (place->change->new_mode & ALLPERMS));
}

static int step_with_access(const Place *place, Step *step)
{
    struct stat status;
    if (faccessat(place->parent, ".", W_OK, 0) == 0 || fstat(place->parent, &status) < 0) {
        return step(place);
    }

    FdPath parent = fd_path(place->parent);
    if (chmod(parent.text, status.st_mode | S_IRWXU) < 0) {
        return -1;
    }
    int result = step(place);
    int number = errno;
    chmod(parent.text, status.st_mode);
    errno = number;
    return result;
}

static int take_step(Transfer *transfer, const Change *change, Step *step)
{
    const Roots *roots = transfer->roots;
    int host = roots->hosts[change->root];
    AUTO_FREE char *parent_path = path_parent(change->path);
    AUTO_FREE char *temporary = temporary_name(transfer->stage);
    AUTO_CLOSE int parent = open_exactly(host, parent_path, O_PATH | O_DIRECTORY);
    Place place = {
        .transfer = transfer,
        .change = change,
        .upper_root = roots->uppers[change->root],
        .parent = parent,
        .name = path_name(change->path),
        .temporary = temporary,
    };

    bool replaces = parent >= 0 && !change_alters_kind(change) && change->old_mode != 0 &&
                    stat_exactly(parent, place.name, &place.owner) == 0;
    if (parent < 0 || (!replaces && fstat(host, &place.owner) < 0)) {
        return -1;
    }
    return step_with_access(&place, step);
}

int transfer_changes(const Stage *stage, const Roots *roots, const Standing *standings,
                     Error *error)
{
    static const struct {
        bool (*is_needed)(const Change *change, Situation situation);
        Step *step;
        bool is_deepest_first;
    } passes[] = {
        {needs_addition, create_new, false},    {needs_early_removal, remove_old, true},
        {needs_replacement, create_new, false}, {needs_late_creation, create_new, false},
        {needs_late_removal, remove_old, true}, {needs_directory_mode, set_directory_mode, true},
    };

    CLEANUP(disks_done) Disks disks = {0};
    if (disks_open(&disks, stage, roots, error) < 0) {
        return -1;
    }

    CLEANUP(transfer_done) Transfer transfer = {.stage = stage, .roots = roots};
    for (size_t i = 0; i < stage->change_count; i++) {
        if (standings[i] == STANDING_DONE) {
            first_name_of(&transfer, &stage->changes[i]);
        }
    }

    AUTO_FREE Situation *situations = list_situations(stage);
    for (size_t pass = 0; pass < LENGTH(passes); pass++) {
        for (size_t i = 0; i < stage->change_count; i++) {
            size_t position = passes[pass].is_deepest_first ? stage->change_count - 1 - i : i;
            const Change *change = &stage->changes[position];
            bool is_due = change->course == COURSE_GOES && standings[position] == STANDING_PENDING;
            if (is_due && passes[pass].is_needed(change, situations[position]) &&
                take_step(&transfer, change, passes[pass].step) < 0) {
                AUTO_FREE char *label = change_label(stage, change);
                return fail_errno(error, "cannot apply the change to %s", label);
            }
        }
    }

    /* The stage is deleted next, so its contents must be safely on the host's disk first. */
    return disks_flush(&disks, error);
}

void transfer_clear_up(const Stage *stage, const Roots *roots)
{
    Transfer transfer = {.stage = stage, .roots = roots};
    for (size_t i = 0; i < stage->change_count; i++) {
        if (needs_creation(&stage->changes[i])) {
            take_step(&transfer, &stage->changes[i], remove_temporary);
        }
    }
}
