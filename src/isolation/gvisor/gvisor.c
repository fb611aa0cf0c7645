#include "isolation/gvisor/gvisor.h"

#include <elf.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "isolation/nest.h"
#include "policy/decision.h"
#include "policy/matching.h"

static const Vehicle GVISOR = {
    .name = GVISOR_NAME,
    .patience = 20 * SECOND,
    .makes_namespaces = true,
};

/* The host's runsc, or NULL. It is looked for only in the system's own directories. */
static const char *find_runsc(void)
{
    static const char *const places[] = {"/usr/local/sbin/runsc", "/usr/local/bin/runsc",
                                         "/usr/sbin/runsc", "/usr/bin/runsc"};
    for (size_t i = 0; i < LENGTH(places); i++) {
        if (access(places[i], X_OK) == 0) {
            return places[i];
        }
    }
    return NULL;
}

static int require_runsc(Error *error)
{
    if (!find_runsc()) {
        return fail(error, "isolation: gvisor needs the program runsc in /usr/bin or "
                           "/usr/local/bin; install it with: apt install runsc");
    }
    return 0;
}

static int vet(const Policy *policy, Error *error)
{
    if (policy->nested) {
        return fail(error, "nested: the gvisor tier lets no command mount anything; use "
                           "--isolation namespace or microvm");
    }
    if (policy->audits_programs || policy_restricts(policy, TOOL_EXEC)) {
        return fail(error,
                    "%s: the gvisor tier cannot hold each program at its start; use "
                    "--isolation namespace or microvm",
                    policy->audits_programs ? "audit.programs" : "gate (a rule for exec)");
    }
    return 0;
}

static int admit(const Policy *policy, Error *error)
{
    (void)policy;
    return require_runsc(error);
}

static bool is_static(const char *program)
{
    AUTO_CLOSE int file = open(program, O_RDONLY | O_CLOEXEC);
    Elf64_Ehdr header;
    if (file < 0 || pread(file, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
        return false;
    }
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr part;
        off_t place = (off_t)(header.e_phoff + i * sizeof part);
        if (pread(file, &part, sizeof part, place) != sizeof part || part.p_type == PT_INTERP) {
            return false;
        }
    }
    return true;
}

/* Whether an image or a command decides what lies where a loader or an interpreter would look. */
static bool shapes_system(const Mount *mount)
{
    static const char *const places[] = {"/bin",     "/etc",     "/lib",       "/lib64",
                                         "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib"};
    bool is_written = mount->kind == MOUNT_WRITE || mount->kind == MOUNT_STAGED ||
                      mount->is_volume || mount_is_kept(mount);
    for (size_t i = 0; is_written && i < LENGTH(places); i++) {
        if (path_below(places[i], mount->path) || path_below(mount->path, places[i])) {
            return true;
        }
    }
    return text_equals(mount->path, "/");
}

/* runsc starts among the sandbox's files, and whatever it loads from them runs outside gVisor. */
static int require_trusted_start(const Layout *layout, Error *error)
{
    const char *runsc = find_runsc();
    if (layout_has_any(layout, shapes_system) && !is_static(runsc)) {
        return fail(error,
                    "isolation: %s is not statically linked, and would load this sandbox's own "
                    "system files outside gVisor; install a static runsc",
                    runsc);
    }
    return 0;
}

static int furnish(const Policy *policy, Layout *layout, Error *error)
{
    (void)policy;
    AUTO_FREE char *mend = find_own_program("cordon-mend.so", error);
    if (!mend || require_runsc(error) < 0 || require_trusted_start(layout, error) < 0 ||
        nest_add_ferry(layout, error) < 0 ||
        nest_add_from_host(layout, MEND_PATH, mend, error) < 0) {
        return -1;
    }
    return nest_add_from_host(layout, RUNSC_PATH, find_runsc(), error);
}

static int build(const Launch *launch, Instance *instance, Error *error)
{
    return nest_build(&GVISOR, launch, instance, error);
}

static int await(const Launch *launch, Instance *instance, Error *error)
{
    AUTO_LIST List words = {0};
    list_add(&words, GVISOR_WORD);
    return nest_await(&GVISOR, &words, launch, instance, error);
}

/* Each task inside can take a traced thread on the host, and a thread of gVisor's kernel. */
const Tier GVISOR_TIER = {
    .vet = vet,
    .admit = admit,
    .furnish = furnish,
    .overhead = {.memory = 64 * MIB, .tasks = 256, .tasks_for_each = 3},
    .create = nest_create,
    .build = build,
    .restrain = nest_restrain,
    .await = await,
};
