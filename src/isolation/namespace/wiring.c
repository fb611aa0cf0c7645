#include "isolation/namespace/wiring.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include "channel/messages.h"
#include "isolation/namespace/netlink.h"
#include "isolation/namespace/redirect.h"

/* The first device of every network namespace. */
enum { LOOPBACK_INDEX = 1 };

enum { HANDLE_IS_PLAIN, HANDLE_IS_TAP };

/* Any socket of that network will do as the handle. */
static int raise_loopback(int handle)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    return ioctl(handle, SIOCSIFFLAGS, &request);
}

int wiring_raise_loopback(void)
{
    AUTO_CLOSE int handle = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return handle < 0 ? -1 : raise_loopback(handle);
}

static int send_pair(int channel, int first, int second, Error *error)
{
    AUTO_FRAME Frame frame = {.type = MESSAGE_DESCRIPTORS, .fds = {first, second}, .fd_count = 2};
    if (first < 0 || second < 0) {
        return fail_errno(error, "cannot make the sockets of the sandbox's network");
    }
    return channel_send(channel, &frame, error);
}

int wiring_send_sockets(int channel, Error *error)
{
    int flags = SOCK_NONBLOCK | SOCK_CLOEXEC;
    int connections = socket(AF_INET6, SOCK_STREAM | flags, 0);
    if (connections < 0 && errno == EAFNOSUPPORT) {
        connections = socket(AF_INET, SOCK_STREAM | flags, 0);
    }
    if (send_pair(channel, connections, socket(AF_INET, SOCK_DGRAM | flags, 0), error) < 0) {
        return -1;
    }
    int routes = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    return send_pair(channel, routes,
                     socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER), error);
}

/* The tap only informs, so a machine that refuses raw sockets goes without. */
int wiring_send_loopback(int channel, Error *error)
{
    AUTO_FRAME Frame frame = {.type = MESSAGE_DESCRIPTORS, .fd_count = 1};
    frame.fds[0] = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_UDP);
    frame.value = frame.fds[0] >= 0 ? HANDLE_IS_TAP : HANDLE_IS_PLAIN;
    if (frame.value == HANDLE_IS_PLAIN) {
        frame.fds[0] = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    }
    if (frame.fds[0] < 0) {
        return fail_errno(error, "cannot make the sockets of the sandbox's network");
    }
    return channel_send(channel, &frame, error);
}

int wiring_open_loopback(Channel *channel, int *tap, Error *error)
{
    AUTO_FRAME Frame frame = {0};
    if (message_expect(channel, MESSAGE_DESCRIPTORS, 1, &frame, error) < 0) {
        return -1;
    }
    if (raise_loopback(frame.fds[0]) < 0) {
        return fail_errno(error, "cannot set up the sandbox's loopback");
    }

    Address address = address_from_ipv4(TAPPED_NAME_SERVER);
    Endpoint endpoint = endpoint_make(&address, 0);
    bool is_tap = frame.value == HANDLE_IS_TAP &&
                  bind(frame.fds[0], &endpoint.any, endpoint_size(&endpoint)) == 0;
    *tap = is_tap ? take_fd(&frame.fds[0]) : -1;
    return 0;
}

/* The kernel picks the port, from those that no server asks for by number. */
static int bind_any_port(int socket, const Address *address, uint16_t *port)
{
    Endpoint endpoint = endpoint_make(address, 0);
    socklen_t size = endpoint_size(&endpoint);
    if (bind(socket, &endpoint.any, size) < 0 || getsockname(socket, &endpoint.any, &size) < 0) {
        return -1;
    }
    *port = endpoint_port(&endpoint);
    return 0;
}

/* An address of its own, since getaddrinfo's AI_ADDRCONFIG takes loopback alone for no network. */
static int route_ipv4(int routes)
{
    AUTO_BUFFER Buffer batch = {0};
    uint32_t own = htonl(CAPTURE_OWN_ADDRESS);
    uint32_t device = LOOPBACK_INDEX;

    struct ifaddrmsg address = {.ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = device};
    size_t message =
        netlink_begin_message(&batch, RTM_NEWADDR, NLM_F_CREATE, &address, sizeof address);
    netlink_add(&batch, IFA_LOCAL, &own, sizeof own);
    netlink_end_message(&batch, message);

    struct rtmsg route = {
        .rtm_family = AF_INET,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_scope = RT_SCOPE_LINK,
        .rtm_type = RTN_UNICAST,
    };
    message = netlink_begin_message(&batch, RTM_NEWROUTE, NLM_F_CREATE, &route, sizeof route);
    netlink_add(&batch, RTA_OIF, &device, sizeof device);
    netlink_add(&batch, RTA_PREFSRC, &own, sizeof own);
    netlink_end_message(&batch, message);
    return netlink_send(routes, &batch);
}

/* IPv6 turns any other kind of route through loopback into one that rejects. */
static int route_ipv6(int routes)
{
    AUTO_BUFFER Buffer batch = {0};
    uint32_t device = LOOPBACK_INDEX;
    struct rtmsg route = {
        .rtm_family = AF_INET6,
        .rtm_table = RT_TABLE_MAIN,
        .rtm_protocol = RTPROT_STATIC,
        .rtm_type = RTN_LOCAL,
    };
    size_t message =
        netlink_begin_message(&batch, RTM_NEWROUTE, NLM_F_CREATE, &route, sizeof route);
    netlink_add(&batch, RTA_OIF, &device, sizeof device);
    netlink_end_message(&batch, message);

    /* EACCES: it is switched off on this machine. */
    return netlink_send(routes, &batch) < 0 && errno != EACCES ? -1 : 0;
}

int wiring_connect(Channel *channel, const Capture *capture, Listeners *listeners, int *remains,
                   Error *error)
{
    AUTO_FRAME Frame served = {0};
    AUTO_FRAME Frame controls = {0};
    if (message_expect(channel, MESSAGE_DESCRIPTORS, 2, &served, error) < 0 ||
        message_expect(channel, MESSAGE_DESCRIPTORS, 2, &controls, error) < 0) {
        return -1;
    }
    *listeners = (Listeners){take_fd(&served.fds[0]), take_fd(&served.fds[1])};
    *remains = take_fd(&controls.fds[1]);

    int family = AF_INET;
    getsockopt(listeners->connections, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    Address any = family == AF_INET6 ? (Address){0} : address_from_ipv4(INADDR_ANY);
    Address loopback = address_from_ipv4(INADDR_LOOPBACK);
    uint16_t tcp_port = 0;
    uint16_t dns_port = 0;
    if (bind_any_port(listeners->connections, &any, &tcp_port) < 0 ||
        listen(listeners->connections, SOMAXCONN) < 0 ||
        bind_any_port(listeners->questions, &loopback, &dns_port) < 0 ||
        route_ipv4(controls.fds[0]) < 0 ||
        (family == AF_INET6 && route_ipv6(controls.fds[0]) < 0)) {
        return fail_errno(error, "cannot set up the sandbox's network");
    }

    if (redirect_install(*remains, capture, tcp_port, dns_port) < 0) {
        error_set_errno(error, "cannot lead the sandbox's connections to the broker");
        error_advise(error, "the kernel needs the modules nf_tables, nft_chain_nat and nft_redir");
        return -1;
    }
    return 0;
}
