/* The rules of the allowlist, for the calls that ALLOWED_CALLS does not simply let pass. */
#include <errno.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/socket.h>

#include "isolation/seccomp/calls.h"
#include "isolation/seccomp/filters.h"
#include "isolation/seccomp/verdicts.h"

/* useradd and su go on without the kernel's audit only if told that there is none. */
static const ArgumentRule NETLINK_RULES[] = {
    WHEN(ALLOW, IS(2, NETLINK_ROUTE)),
    WHEN(ALLOW, IS(2, NETLINK_SOCK_DIAG)),
    WHEN(REFUSE(EPROTONOSUPPORT), IS(2, NETLINK_AUDIT)),
    ELSE(REFUSE(ENOSYS)),
};

static const ArgumentRule STREAM_RULES[] = {
    WHEN(ALLOW, IS(2, 0)),
    WHEN(ALLOW, IS(2, IPPROTO_TCP)),
    ELSE(REFUSE(ENOSYS)),
};

static const ArgumentRule DATAGRAM_RULES[] = {
    WHEN(ALLOW, IS(2, 0)),
    WHEN(ALLOW, IS(2, IPPROTO_UDP)),
    WHEN(ALLOW, IS(2, IPPROTO_ICMP)),
    WHEN(ALLOW, IS(2, IPPROTO_ICMPV6)),
    ELSE(REFUSE(ENOSYS)),
};

static const ArgumentRule INTERNET_RULES[] = {
    GO_BY(STREAM_RULES, TYPE_IS(SOCK_STREAM)),
    GO_BY(DATAGRAM_RULES, TYPE_IS(SOCK_DGRAM)),
    ELSE(REFUSE(ENOSYS)),
};

/* Other families and protocols are kernel code that nothing inside needs; vsock reaches a host. */
static const ArgumentRule SOCKET_RULES[] = {
    WHEN(ALLOW, IS(0, AF_UNIX)),
    GO_BY(INTERNET_RULES, IS(0, AF_INET)),
    GO_BY(INTERNET_RULES, IS(0, AF_INET6)),
    GO_BY(NETLINK_RULES, IS(0, AF_NETLINK)),
    ELSE(REFUSE(EAFNOSUPPORT)),
};

const CallVerdict ALLOWLIST_VERDICTS[] = {
    {"socket", .rules = SOCKET_RULES},
    {"socketpair", RULES(WHEN(ALLOW, IS(0, AF_UNIX)), ELSE(REFUSE(ENOSYS)))},

    /* Debuggers and sanitizers ask for the personality, and turn address randomisation off. */
    {"personality", RULES(WHEN(ALLOW, IS(0, PER_LINUX)), WHEN(ALLOW, IS(0, ADDR_NO_RANDOMIZE)),
                          WHEN(ALLOW, IS(0, UINT32_MAX)), ELSE(REFUSE(ENOSYS)))},

    /* With a namespace for cgroups, a command could mount its own cgroup and raise its limits. */
    {"clone unshare", RULES(WHEN(ALLOW, LACKS(0, CLONE_NEWCGROUP)), ELSE(REFUSE(EPERM))),
     ALLOW_NESTED},
    {NESTED_CALLS, RULES(ELSE(ALLOW)), ALLOW_NESTED},

    {"unshare",
     RULES(WHEN(ALLOW, LACKS(0, CLONE_NEWUSER)), WHEN(ALLOW, IS_WHOLLY(0, CLONE_NEWUSER)),
           ELSE(REFUSE(EPERM))),
     ALLOW_RENUMBERING},

    /* Every other kind of namespace needs a capability, which only a user namespace could give. */
    {"clone unshare", RULES(WHEN(ALLOW, LACKS(0, CLONE_NEWUSER)), ELSE(REFUSE(EPERM)))},
    {NESTED_CALLS, RULES(ELSE(REFUSE(EPERM)))},
    {PRIVILEGED_CALLS, RULES(ELSE(REFUSE(EPERM)))},
    {0},
};
