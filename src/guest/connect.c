#include "guest/connect.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "channel/messages.h"

enum { RETRY_MILLISECONDS = 2, KERNEL_MINOR_BITS = 20, REPLY_SIZE = 32768 };

#define WANTED_STATUS (STATX_TYPE | STATX_INO | STATX_MNT_ID)

int connector_init(Connector *connector, const List *own_mounts, Error *error)
{
    for (size_t i = 0; i < own_mounts->count; i++) {
        struct statx status;
        if (statx(AT_FDCWD, own_mounts->items[i], 0, WANTED_STATUS, &status) < 0) {
            return fail_errno(error, "cannot examine %s", own_mounts->items[i]);
        }
        APPEND(connector->own_mounts, connector->own_mount_count, status.stx_mnt_id);
    }
    return 0;
}

static bool describes_file(const struct nlmsghdr *message, const struct statx *file)
{
    const char *start = (const char *)NLMSG_DATA(message) + sizeof(struct unix_diag_msg);
    const struct rtattr *attribute = (const void *)start;
    size_t left = message->nlmsg_len - NLMSG_LENGTH(sizeof(struct unix_diag_msg));

    for (; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left)) {
        if (attribute->rta_type == UNIX_DIAG_VFS) {
            const struct unix_diag_vfs *bound = RTA_DATA(attribute);
            uint32_t device = file->stx_dev_major << KERNEL_MINOR_BITS | file->stx_dev_minor;
            return bound->udiag_vfs_dev == device && bound->udiag_vfs_ino == file->stx_ino;
        }
    }
    return false;
}

/* sock_diag(7) lists the sockets of this network namespace, and no others. */
static bool is_bound_inside(const struct statx *file)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
        {.sdiag_family = AF_UNIX, .udiag_states = UINT32_MAX, .udiag_show = UDIAG_SHOW_VFS},
    };
    AUTO_CLOSE int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0 || send(kernel, &request, sizeof request, 0) < 0) {
        return false;
    }

    _Alignas(struct nlmsghdr) char reply[REPLY_SIZE];
    ssize_t size = 0;
    while ((size = recv(kernel, reply, sizeof reply, 0)) > 0) {
        size_t left = (size_t)size;
        for (struct nlmsghdr *message = (void *)reply; NLMSG_OK(message, left);
             message = NLMSG_NEXT(message, left)) {
            if (message->nlmsg_type != SOCK_DIAG_BY_FAMILY) {
                return false;
            }
            if (describes_file(message, file)) {
                return true;
            }
        }
    }
    return false;
}

static bool may_connect(const Connector *connector, const struct statx *file)
{
    for (size_t i = 0; i < connector->own_mount_count; i++) {
        if (connector->own_mounts[i] == file->stx_mnt_id) {
            return true;
        }
    }
    return is_bound_inside(file);
}

/* These return 0 or the errno for the caller. */
static int pin_socket_file(const Connector *connector, Connection *connection)
{
    struct sockaddr_un *address = (void *)&connection->address;
    size_t start = offsetof(struct sockaddr_un, sun_path);
    if (address->sun_family != AF_UNIX || connection->address_size <= start ||
        address->sun_path[0] == '\0') {
        return 0;
    }
    if (connection->address_size > sizeof *address) {
        return EINVAL;
    }

    AUTO_FREE char *name = text_copy_part(address->sun_path, connection->address_size - start);
    AUTO_FREE char *path = call_path(&connection->call, AT_FDCWD, name);
    struct statx file;
    connection->file = open(path, O_PATH | O_CLOEXEC);
    if (connection->file < 0 ||
        statx(connection->file, "", AT_EMPTY_PATH, WANTED_STATUS, &file) < 0) {
        return errno;
    }
    if (!S_ISSOCK(file.stx_mode)) {
        return ECONNREFUSED;
    }
    if (!may_connect(connector, &file)) {
        return EACCES;
    }

    snprintf(address->sun_path, sizeof address->sun_path, "%s", fd_path(connection->file).text);
    connection->address_size = sizeof *address;
    return 0;
}

static int copy_arguments(Connection *connection)
{
    const __u64 *arguments = connection->call.notification.data.args;
    connection->socket = call_take_fd(&connection->call, (int)arguments[0]);
    if (connection->socket < 0) {
        return errno;
    }

    connection->address_size = (socklen_t)arguments[2];
    if (connection->address_size > sizeof connection->address) {
        return EINVAL;
    }
    ssize_t size =
        call_read(&connection->call, arguments[1], &connection->address, connection->address_size);
    return size == (ssize_t)connection->address_size ? 0 : EFAULT;
}

static void finish(Connection *connection, int number)
{
    close_fd(&connection->socket);
    close_fd(&connection->file);
    call_finish(&connection->call, number);
}

/* Returns false if the caller must wait. The guest never does, since the server may need it. */
static bool try_to_finish(Connection *connection)
{
    int flags = fcntl(connection->socket, F_GETFL);
    fcntl(connection->socket, F_SETFL, flags | O_NONBLOCK);
    int result =
        connect(connection->socket, (void *)&connection->address, connection->address_size);
    int number = result < 0 ? errno : 0;
    fcntl(connection->socket, F_SETFL, flags);

    bool would_block = number == EINPROGRESS || number == EALREADY ||
                       (number == EAGAIN && connection->address.ss_family == AF_UNIX);
    if (would_block && !(flags & O_NONBLOCK) && call_is_waiting(&connection->call)) {
        return false;
    }
    finish(connection, number);
    return true;
}

static void explain_once(Connector *connector)
{
    if (!connector->has_explained) {
        Error report;
        error_set(&report, "a connection was refused because its program cannot be inspected: it "
                           "is not dumpable, or kernel.yama.ptrace_scope is above 1");
        message_report(GUEST_CHANNEL_FD, MESSAGE_NOTICE, &report);
    }
    connector->has_explained = true;
}

void connector_serve(Connector *connector, const Call *call)
{
    Connection connection = {.call = *call, .socket = -1, .file = -1};
    int number = copy_arguments(&connection);
    if (number == EPERM) {
        explain_once(connector);
    }
    if (number == 0) {
        number = pin_socket_file(connector, &connection);
    }

    if (number != 0) {
        finish(&connection, number);
    } else if (!try_to_finish(&connection)) {
        APPEND(connector->waiting, connector->waiting_count, connection);
    }
}

int connector_retry(Connector *connector)
{
    size_t kept = 0;
    for (size_t i = 0; i < connector->waiting_count; i++) {
        if (!try_to_finish(&connector->waiting[i])) {
            connector->waiting[kept++] = connector->waiting[i];
        }
    }
    connector->waiting_count = kept;
    return kept > 0 ? RETRY_MILLISECONDS : -1;
}
