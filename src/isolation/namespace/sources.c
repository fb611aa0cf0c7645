#include "isolation/namespace/sources.h"

#include <sys/mount.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "channel/messages.h"

static int clone_tree(const char *path, uint64_t attributes, Error *error)
{
    AUTO_CLOSE int fd = open_exactly(AT_FDCWD, path, O_PATH);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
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

static int open_source(const Launch *launch, const Mount *mount, Source *source, Error *error)
{
    uint64_t attributes = MOUNT_ATTR_NOSUID;
    attributes |= mount->kind == MOUNT_DEVICE ? 0 : MOUNT_ATTR_NODEV;
    attributes |= mount->kind == MOUNT_WRITE ? 0 : MOUNT_ATTR_RDONLY;
    source->tree = clone_tree(mount->source ? mount->source : mount->path, attributes, error);
    if (source->tree < 0) {
        return -1;
    }

    if (mount->kind == MOUNT_STAGED && !launch->restraints->is_stage_in_memory) {
        AUTO_FREE char *path = text_format("%s/%zu", launch->directory, mount->root);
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
static int map_source(Mapper *mapper, const Launch *launch, const Mount *mount,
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
    return map_tree(source->stage, mapping) < 0 ? refuse_unmapped(launch->directory, error) : 0;
}

static bool is_a_grant(const Mount *mount)
{
    return mount_is_from_host(mount) && mount->kind != MOUNT_SYSTEM && mount->kind != MOUNT_DEVICE;
}

static int send_source(Mapper *mapper, const Launch *launch, size_t index, int socket, Error *error)
{
    const Mount *mount = &launch->layout->mounts[index];
    Source source = {.tree = -1, .stage = -1};
    int result = open_source(launch, mount, &source, error);

    AUTO_FRAME Frame frame = {
        .type = MESSAGE_DESCRIPTORS,
        .stream = (uint32_t)index,
        .fds = {source.tree, source.stage},
        .fd_count = source.stage < 0 ? 1 : 2,
    };
    if (result < 0 || map_source(mapper, launch, mount, &source, error) < 0) {
        return -1;
    }
    return channel_send(socket, &frame, error);
}

int sources_send(const Launch *launch, const Identity *identity, int socket, Error *error)
{
    CLEANUP(mapper_done) Mapper mapper = {.identity = identity};
    for (size_t i = 0; identity->is_borrowed && i < launch->layout->count; i++) {
        if (is_a_grant(&launch->layout->mounts[i]) &&
            send_source(&mapper, launch, i, socket, error) < 0) {
            return -1;
        }
    }
    return message_send(socket, MESSAGE_DESCRIPTORS, 0, 0, error);
}

static int receive_sources(const Launch *launch, Channel *channel, Source *sources, Error *error)
{
    for (;;) {
        AUTO_FRAME Frame frame = {0};
        if (channel_await(channel, &frame, error) != CHANNEL_FRAME ||
            frame.stream >= launch->layout->count) {
            return fail(error, "the supervisor went away");
        }
        if (frame.fd_count == 0) {
            return 0;
        }
        sources[frame.stream].tree = take_fd(&frame.fds[0]);
        sources[frame.stream].stage = frame.fd_count > 1 ? take_fd(&frame.fds[1]) : -1;
    }
}

static int open_remaining(const Launch *launch, Source *sources, Error *error)
{
    for (size_t i = 0; i < launch->layout->count; i++) {
        const Mount *mount = &launch->layout->mounts[i];
        if (mount_is_from_host(mount) && sources[i].tree < 0 &&
            open_source(launch, mount, &sources[i], error) < 0) {
            return -1;
        }
    }
    return 0;
}

Source *sources_gather(const Launch *launch, Channel *channel, Error *error)
{
    Source *sources = allocate(launch->layout->count * sizeof *sources);
    for (size_t i = 0; i < launch->layout->count; i++) {
        sources[i] = (Source){.tree = -1, .stage = -1};
    }

    if (receive_sources(launch, channel, sources, error) < 0 ||
        open_remaining(launch, sources, error) < 0) {
        free(sources);
        return NULL;
    }
    return sources;
}
