#include "isolation/namespace/diagnose.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/ruleset.h"
#include "base/text.h"
#include "base/units.h"
#include "isolation/namespace/landlock.h"

static bool setting_starts_with(const char *path, const char *prefix)
{
    AUTO_BUFFER Buffer text = {0};
    return read_file(AT_FDCWD, path, MIB, &text) == 0 && text_after(buffer_text(&text), prefix);
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* A chroot to the top of a mount goes unnoticed. */
static bool is_in_chroot(void)
{
    struct statx root;
    return statx(AT_FDCWD, "/", 0, 0, &root) == 0 &&
           (root.stx_attributes_mask & ~root.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

HostFacts host_facts_gather(void)
{
    struct utsname kernel = {0};
    uname(&kernel);
    bool is_root = geteuid() == 0;

    /* WSL 1 calls itself "4.4.0-N-Microsoft"; WSL 2 has a real kernel, "...-microsoft-...". */
    return (HostFacts){
        .is_wsl_1 = strstr(kernel.release, "-Microsoft") != NULL,
        .is_kernel_too_old = strverscmp(kernel.release, "5.15") < 0,
        .lacks_user_namespaces = exists("/proc/self/ns") && !exists("/proc/self/ns/user"),
        .has_no_namespaces_left = setting_starts_with("/proc/sys/user/max_user_namespaces", "0"),
        .forbids_unprivileged =
            !is_root && setting_starts_with("/proc/sys/kernel/unprivileged_userns_clone", "0"),
        .is_restricted_by_apparmor =
            !is_root && !setting_starts_with("/proc/self/attr/current", "cordon") &&
            setting_starts_with("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"),
        .is_in_chroot = is_in_chroot(),
        .is_in_container = exists("/.dockerenv") || exists("/run/.containerenv") ||
                           getenv("KUBERNETES_SERVICE_HOST"),
        .is_under_seccomp = prctl(PR_GET_SECCOMP) > 0,
    };
}

static const char *explain_refusal(const HostFacts *facts)
{
    if (facts->is_in_chroot) {
        return "the kernel gives no user namespace to a process in a chroot; run Cordon outside "
               "it, or enter that root with pivot_root or systemd-nspawn";
    }
    if (facts->forbids_unprivileged) {
        return "this system forbids unprivileged user namespaces; allow them with: sudo sysctl "
               "kernel.unprivileged_userns_clone=1";
    }
    if (facts->is_in_container) {
        return "this container forbids the namespaces and mounts that a sandbox needs; for Docker, "
               "run it as an ordinary user with --security-opt seccomp=unconfined --security-opt "
               "apparmor=unconfined --security-opt systempaths=unconfined";
    }
    if (facts->is_restricted_by_apparmor) {
        return "AppArmor lets only programs with a profile use user namespaces here; install "
               "Cordon's .deb, or load its profile as docs/install.md shows";
    }
    if (facts->is_under_seccomp) {
        return "a seccomp filter around Cordon (Docker's default, a hardened service, or another "
               "sandbox) may forbid this; run Cordon outside it, or for Docker add --security-opt "
               "seccomp=unconfined";
    }
    return NULL;
}

const char *host_facts_explain(const HostFacts *facts, int number)
{
    if (facts->is_wsl_1) {
        return "WSL 1 has no Linux kernel; convert this distribution with: wsl --set-version NAME "
               "2";
    }
    if (facts->is_kernel_too_old) {
        return "Cordon needs Linux 5.15 or later (on WSL, run: wsl --update)";
    }
    if (facts->lacks_user_namespaces) {
        return "this kernel was built without user namespaces (CONFIG_USER_NS)";
    }
    if (facts->has_no_namespaces_left) {
        return "user namespaces are turned off; turn them on with: sudo sysctl "
               "user.max_user_namespaces=15000";
    }
    return number == EPERM || number == EACCES || number == ENOSYS ? explain_refusal(facts) : NULL;
}

int diagnose(Error *error)
{
    HostFacts facts = host_facts_gather();
    const char *explanation = error->number ? host_facts_explain(&facts, error->number) : NULL;
    if (explanation) {
        error_advise(error, "%s", explanation);
    }
    if (explanation && landlock_abi() >= ABI_SCOPES) {
        error_advise(error, "or choose the weaker tier that needs none: --isolation landlock");
    }
    return -1;
}
