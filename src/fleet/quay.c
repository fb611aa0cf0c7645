#include "fleet/quay.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"

enum { HEXADECIMAL = 16 };

struct sockaddr_un quay_address(const State *top, const char *worker, Door door)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/" STATE_BERTHS "/%s.%s",
             fd_path(top->directory).text, worker, door == DOOR_CALLS ? "calls" : "pumps");
    return address;
}

/*
 * The tenant is told by the caller's own address, which the berth has before it reads a byte. It is
 * believed, since only the server's own processes can reach a door, in the state directory. Nobody
 * can connect to the address, and the random part keeps anybody from taking it first.
 */
typedef struct {
    sa_family_t family;
    char abstract;  /* 0 */
    char party[16]; /* the start of the digest of the tenant's name */
    char random[16];
} CallerAddress;

static int bind_for(int connection, const char *tenant)
{
    CallerAddress address = {.family = AF_UNIX};
    AUTO_FREE char *random = random_hex(sizeof address.random / 2);
    memcpy(address.party, digest_of(tenant, strlen(tenant)).text, sizeof address.party);
    memcpy(address.random, random, sizeof address.random);
    return bind(connection, (struct sockaddr *)&address, sizeof address);
}

uint64_t quay_party_of(int call)
{
    CallerAddress address = {0};
    getpeername(call, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    AUTO_FREE char *digits = text_copy_part(address.party, sizeof address.party);
    return strtoull(digits, NULL, HEXADECIMAL);
}

static int connect_to(struct sockaddr_un address, const char *tenant)
{
    AUTO_CLOSE int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0 || (tenant && bind_for(connection, tenant) < 0) ||
        connect(connection, (struct sockaddr *)&address, sizeof address) < 0 ||
        fcntl(connection, F_SETFL, 0) < 0) {
        return -1;
    }
    return take_fd(&connection);
}

int quay_connect(const State *top, const char *worker, Door door)
{
    return connect_to(quay_address(top, worker, door), NULL);
}

int quay_connect_for(const State *top, const char *worker, const char *tenant)
{
    return connect_to(quay_address(top, worker, DOOR_CALLS), tenant);
}

int quay_listen(const State *top, const char *worker, Door door, Error *error)
{
    struct sockaddr_un address = quay_address(top, worker, door);
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    unlink(address.sun_path);
    if (listener < 0 || make_directories(top->directory, STATE_BERTHS, S_IRWXU) < 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0) {
        return fail_errno(error, "cannot listen in %s/" STATE_BERTHS, top->path);
    }
    return take_fd(&listener);
}
