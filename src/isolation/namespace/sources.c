#include "isolation/namespace/sources.h"

#include <sys/mount.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "channel/messages.h"

static int clone_tree(const char *path, uint64_t attributes, Error *error)
{
    AUTO_CLOSE int fd = open_exactly(AT_FDCWD, path, O_PATH);
    if (fd < 0) {
        return fail_errno(error, "cannot open %s", path);
    }

    /* Private, or mounts made below the tree would spread back to the host. */
    struct mount_attr settings = {.attr_set = attributes, .propagation = MS_PRIVATE};
    unsigned whole = AT_EMPTY_PATH | AT_RECURSIVE;
    AUTO_CLOSE int tree = open_tree(fd, "", whole | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree < 0 || mount_setattr(tree, "", whole, &settings, sizeof settings) < 0) {
        return fail_errno(error, "cannot mount %s", path);
    }
    return take_fd(&tree);
}

static bool comes_from_outside(const Identity *identity, const Mount *mount)
{
    return identity->is_borrowed && mount_is_grant(mount);
}

static bool has_stage_on_disk(const Blueprint *blueprint, const Mount *mount)
{
    return mount->kind == MOUNT_STAGED && blueprint->stage;
}

static int open_source(const Blueprint *blueprint, const Mount *mount, Source *source, Error *error)
{
    uint64_t attributes = MOUNT_ATTR_NOSUID;
    attributes |= mount->kind == MOUNT_DEVICE ? 0 : MOUNT_ATTR_NODEV;
    attributes |= mount->kind == MOUNT_WRITE ? 0 : MOUNT_ATTR_RDONLY;
    source->tree = clone_tree(mount->source ? mount->source : mount->path, attributes, error);
    if (source->tree < 0) {
        return -1;
    }

    if (has_stage_on_disk(blueprint, mount)) {
        AUTO_FREE char *path = text_format("%s/%zu", blueprint->stage, mount->root);
        source->stage = clone_tree(path, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, error);
        return source->stage < 0 ? -1 : 0;
    }
    return 0;
}

typedef struct {
    uid_t owner;
    gid_t group;
    int fd;
} Mapping;

typedef struct {
    const Identity *identity;
    Mapping *mappings;
    size_t count;
} Mapper;

static void mapper_done(Mapper *mapper)
{
    for (size_t i = 0; i < mapper->count; i++) {
        close_fd(&mapper->mappings[i].fd);
    }
    free(mapper->mappings);
}

static int find_mapping(Mapper *mapper, uid_t owner, gid_t group, Error *error)
{
    for (size_t i = 0; i < mapper->count; i++) {
        if (mapper->mappings[i].owner == owner && mapper->mappings[i].group == group) {
            return mapper->mappings[i].fd;
        }
    }

    Mapping mapping = {owner, group, identity_open_mapping(mapper->identity, owner, group, error)};
    APPEND(mapper->mappings, mapper->count, mapping);
    return mapping.fd;
}

static int map_tree(int tree, int mapping)
{
    struct mount_attr settings = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)mapping};
    return mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &settings, sizeof settings);
}

static int refuse_unmapped(const char *path, Error *error)
{
    error_set_errno(error,
                    "a sandbox started by root cannot write to %s, whose file system takes "
                    "no ID-mapped mount",
                    path);
    error_advise(error, "run Cordon as an ordinary user, or use ext4, XFS or Btrfs");
    error->number = 0;
    return -1;
}

/* Unmapped, a tree gives the sandbox only what any user has, which often does for reading. */
static int map_source(Mapper *mapper, const Blueprint *blueprint, const Mount *mount,
                      const Source *source, Error *error)
{
    int mapping = find_mapping(mapper, mount->owner, mount->group, error);
    if (mapping < 0) {
        return -1;
    }
    bool is_writable = mount->kind == MOUNT_WRITE || mount->kind == MOUNT_STAGED;
    if (map_tree(source->tree, mapping) < 0 && is_writable) {
        return refuse_unmapped(mount->path, error);
    }
    if (source->stage < 0) {
        return 0;
    }

    mapping = find_mapping(mapper, geteuid(), getegid(), error);
    if (mapping < 0) {
        return -1;
    }
    return map_tree(source->stage, mapping) < 0 ? refuse_unmapped(blueprint->stage, error) : 0;
}

static int send_source(Mapper *mapper, const Blueprint *blueprint, const Mount *mount, int socket,
                       Error *error)
{
    Source source = {.tree = -1, .stage = -1};
    int result = open_source(blueprint, mount, &source, error);

    AUTO_FRAME Frame frame = {
        .type = MESSAGE_DESCRIPTORS,
        .fds = {source.tree, source.stage},
        .fd_count = source.stage < 0 ? 1 : 2,
    };
    if (result < 0 || map_source(mapper, blueprint, mount, &source, error) < 0) {
        return -1;
    }
    return channel_send(socket, &frame, error);
}

int sources_send(const Blueprint *blueprint, const Identity *identity, int socket, Error *error)
{
    CLEANUP(mapper_done) Mapper mapper = {.identity = identity};
    for (size_t i = 0; i < blueprint->layout.count; i++) {
        const Mount *mount = &blueprint->layout.mounts[i];
        if (comes_from_outside(identity, mount) &&
            send_source(&mapper, blueprint, mount, socket, error) < 0) {
            return -1;
        }
    }
    return 0;
}

Source *sources_open(const Blueprint *blueprint, const Identity *identity, Error *error)
{
    Source *sources = allocate(blueprint->layout.count * sizeof *sources);
    for (size_t i = 0; i < blueprint->layout.count; i++) {
        const Mount *mount = &blueprint->layout.mounts[i];
        sources[i] = (Source){.tree = -1, .stage = -1};
        if (mount_is_from_host(mount) && !comes_from_outside(identity, mount) &&
            open_source(blueprint, mount, &sources[i], error) < 0) {
            free(sources);
            return NULL;
        }
    }
    return sources;
}

int sources_receive(const Blueprint *blueprint, Channel *channel, Source *sources, Error *error)
{
    for (size_t i = 0; i < blueprint->layout.count; i++) {
        const Mount *mount = &blueprint->layout.mounts[i];
        if (!mount_is_from_host(mount) || sources[i].tree >= 0) {
            continue;
        }

        AUTO_FRAME Frame frame = {0};
        size_t count = has_stage_on_disk(blueprint, mount) ? 2 : 1;
        if (message_expect(channel, MESSAGE_DESCRIPTORS, count, &frame, error) < 0) {
            return -1;
        }
        sources[i].tree = take_fd(&frame.fds[0]);
        sources[i].stage = count > 1 ? take_fd(&frame.fds[1]) : -1;
    }
    return 0;
}
