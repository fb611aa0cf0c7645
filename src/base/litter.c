#include "base/litter.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"

bool litter_is_harmless(int directory, const char *path)
{
    struct statx root;
    struct statx place;
    return statx(AT_FDCWD, "/", 0, STATX_MNT_ID, &root) == 0 &&
           statx(directory, path, AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &place) == 0 &&
           (root.stx_mask & STATX_MNT_ID) && root.stx_mnt_id == place.stx_mnt_id;
}

bool litter_has_room(const Litter *litter)
{
    return litter->count < LITTER_MOST;
}

void litter_add(Litter *litter, int fd)
{
    if (fd >= 0 && litter_has_room(litter)) {
        litter->fds[litter->count++] = fd;
    } else {
        close_fd(&fd);
    }
}

/* Puts the litter in the queue of `receiver`, together with `receiver` itself. */
static void send_in_a_cycle(const Litter *litter, int sender, int receiver)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof litter->fds + sizeof receiver)];
    } control = {.bytes = {0}};
    size_t size = litter->count * sizeof *litter->fds;
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    control.header.cmsg_len = CMSG_LEN(size + sizeof receiver);
    memcpy(CMSG_DATA(&control.header), litter->fds, size);
    memcpy(CMSG_DATA(&control.header) + size, &receiver, sizeof receiver);

    struct msghdr message = {
        .msg_iov = &(struct iovec){.iov_base = "", .iov_len = 1},
        .msg_iovlen = 1,
        .msg_control = control.bytes,
        .msg_controllen = CMSG_SPACE(size + sizeof receiver),
    };
    sendmsg(sender, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/*
 * A socket that only its own queue refers to is garbage, and closing any other Unix socket starts
 * the collector: so the sender is closed last. From Linux 6.9 the collector runs in a kernel
 * thread. Before that, or if a call here fails, this is an ordinary close. A child process could do
 * the same job, but would stay as a zombie in a container whose first process reaps nothing.
 */
void litter_done(Litter *litter)
{
    int ends[2] = {-1, -1};
    if (litter->count > 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        send_in_a_cycle(litter, ends[0], ends[1]);
    }
    while (litter->count > 0) {
        close_fd(&litter->fds[--litter->count]);
    }
    close_fd(&ends[1]);
    close_fd(&ends[0]);
}
