#include "plan/toolchains.h"

#include "base/account.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/placing.h"
#include "plan/planted.h"

typedef struct {
    const char *entry; /* a pattern for an entry of PATH, below the home directory */
    const char *base;  /* the directory that holds `parts`, from that entry */
    const char *parts; /* separated by spaces */
} Toolchain;

#define NODE_PARTS "bin lib include"
#define MANAGER_PARTS "libexec versions version"

static const Toolchain TOOLCHAINS[] = {
    {".asdf/shims", "..", "bin shims lib installs plugins"},
    {".asdf/shims", "../..", ".tool-versions"},
    {".bun/bin", "..", "bin install/global/node_modules"},
    {".cargo/bin", "..", "bin"},
    {".cargo/bin", "../../.rustup", "toolchains settings.toml"},
    {".config/nvm/versions/node/*/bin", "..", NODE_PARTS},
    {".deno/bin", "..", "bin"},
    {".elan/bin", "..", "bin toolchains settings.toml"},
    {".ghcup/bin", "..", "bin ghc"},
    {".local/bin", "..", "bin lib include pipx/venvs share/pipx/venvs"},
    {".local/bin", "../share/uv", "python tools"},
    {".local/share/fnm/**/bin", "..", NODE_PARTS},
    {".local/share/mise/installs/**", ".", "."},
    {".local/share/mise/shims", "..", "shims installs"},
    {".nodenv/shims", "..", "shims " MANAGER_PARTS},
    {".npm-global/bin", "..", "bin lib"},
    {".nvm/versions/node/*/bin", "..", NODE_PARTS},
    {".pyenv/shims", "..", "shims " MANAGER_PARTS},
    {".pyenv/bin", "..", "bin " MANAGER_PARTS},
    {".pyenv/versions/*/bin", "..", "bin lib include"},
    {".rbenv/shims", "..", "shims rbenv.d " MANAGER_PARTS},
    {".rustup/toolchains/*/bin", "..", "."},
    {".sdkman/candidates/*/*/bin", "..", "."},
    {".volta/bin", "..", "bin tools/image tools/user tools/shared"},
    {"go/bin", ".", "."},
    {"sdk/go*/bin", "..", "."},
};

/* Environments lie anywhere, and are known by a file beside their `bin`. */
static const Toolchain ENVIRONMENTS[] = {
    {"pyvenv.cfg", "..", "bin lib lib64 include pyvenv.cfg"},
    {"conda-meta", "..", "bin lib libexec include share ssl"},
};

static bool is_in_workspace(const Plan *plan, const char *path)
{
    return plan->workspace && path_below(path, plan->workspace);
}

/* A part that is a link stays one, so it cannot lead the grant to some other folder. */
static void add_part(Plan *plan, const char *path)
{
    struct stat status;
    if (stat_exactly(AT_FDCWD, path, &status) < 0 ||
        mount_is_from_host(layout_find(&plan->layout, path))) {
        return;
    }

    if (S_ISLNK(status.st_mode)) {
        AUTO_FREE char *target = read_link(AT_FDCWD, path);
        if (target) {
            place_alias(plan, path, target);
        }
    } else if ((S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) &&
               !path_below(plan->home, path) && !is_reserved(path)) {
        Mount *mount = place_host(plan, MOUNT_READ, path);
        if (mount) {
            mount->is_toolchain = true;
        }
    }
}

static bool is_redirected(Plan *plan, const char *path, const char *real)
{
    if (text_equals(path, real)) {
        return false;
    }
    AUTO_LIST List areas = areas_of(plan);
    Error ignored;
    if (refuse_planted_link(&areas, path, real, LINKS_STAY_INSIDE, &ignored) == 0) {
        return false;
    }

    AUTO_FREE char *warning =
        text_format("the toolchain at %s is not given, since a commit or a sandbox could have made "
                    "the link that leads to %s; if you mean that, grant it with --read",
                    path, real);
    if (!list_contains(&plan->warnings, warning)) {
        list_add(&plan->warnings, warning);
    }
    return true;
}

static void add_toolchain(Plan *plan, const char *entry, const Toolchain *toolchain)
{
    AUTO_FREE char *base = path_absolute(entry, toolchain->base);
    AUTO_FREE char *real = realpath(base, NULL);
    if (!real || is_in_workspace(plan, real) || is_redirected(plan, base, real)) {
        return;
    }

    AUTO_LIST List parts = list_split(toolchain->parts, ' ');
    for (size_t i = 0; i < parts.count; i++) {
        AUTO_FREE char *path = path_absolute(real, parts.items[i]);
        add_part(plan, path);
    }
    place_alias(plan, base, real);
}

static bool is_entry_of(const Toolchain *toolchain, const char *entry, const char *home)
{
    const char *below = home ? path_below(entry, home) : NULL;
    return below && path_matches(toolchain->entry, below);
}

static bool is_known(const char *entry, const char *home)
{
    for (size_t i = 0; i < LENGTH(TOOLCHAINS); i++) {
        if (is_entry_of(&TOOLCHAINS[i], entry, home)) {
            return true;
        }
    }
    return false;
}

static void add_known(Plan *plan, const char *entry, const char *home)
{
    for (size_t i = 0; i < LENGTH(TOOLCHAINS); i++) {
        if (is_entry_of(&TOOLCHAINS[i], entry, home)) {
            add_toolchain(plan, entry, &TOOLCHAINS[i]);
        }
    }
}

static void add_entry(Plan *plan, const char *entry, const char *named_home)
{
    if (is_known(entry, plan->home)) {
        add_known(plan, entry, plan->home);
    } else if (is_known(entry, named_home)) {
        add_known(plan, entry, named_home);
    } else {
        /* fnm puts a link on PATH, which leads to the version in use. */
        AUTO_FREE char *real = realpath(entry, NULL);
        if (real && is_known(real, plan->home) && !is_redirected(plan, entry, real)) {
            add_known(plan, real, plan->home);
            place_alias(plan, entry, real);
        }
    }

    AUTO_FREE char *parent = path_parent(entry);
    for (size_t i = 0; text_equals(path_name(entry), "bin") && i < LENGTH(ENVIRONMENTS); i++) {
        AUTO_FREE char *mark = path_join(parent, ENVIRONMENTS[i].entry);
        if (access(mark, F_OK) == 0) {
            add_toolchain(plan, entry, &ENVIRONMENTS[i]);
        }
    }
}

void plan_toolchains(Plan *plan)
{
    const char *search_path = getenv("PATH");
    AUTO_LIST List entries = list_split(search_path ? search_path : "", ':');
    AUTO_FREE char *named_home = account_home();

    for (size_t i = 0; i < entries.count; i++) {
        AUTO_FREE char *entry = path_absolute("/", entries.items[i]);
        const Mount *outer = layout_find(&plan->layout, entry);
        bool is_there = mount_is_from_host(outer) || (outer && outer->kind == MOUNT_LINK);
        if (entries.items[i][0] == '/' && (!is_there || outer->is_toolchain)) {
            add_entry(plan, entry, named_home);
        }
    }
}
