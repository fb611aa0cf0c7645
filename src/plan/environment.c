#include "plan/environment.h"

#include <string.h>

#include "base/text.h"

#define DEFAULT_PATH "/usr/local/bin:/usr/bin:/bin"

/* None of these can reasonably hold a secret. A prefix such as LC_ could: ssh users rely on that.
 */
static const char PASSED_NAMES[] =
    "PATH SHELL TERM COLORTERM NO_COLOR TZ LANG LANGUAGE "
    "LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME "
    "GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL "
    "CONDA_PREFIX GOROOT JAVA_HOME NODENV_VERSION PYENV_ROOT PYENV_VERSION RBENV_VERSION "
    "RUSTUP_HOME RUSTUP_TOOLCHAIN VIRTUAL_ENV VOLTA_HOME";

void environment_set(List *environment, const char *name, const char *value)
{
    char *entry = text_format("%s=%s", name, value);
    for (size_t i = 0; i < environment->count; i++) {
        if (strncmp(environment->items[i], entry, strlen(name) + 1) == 0) {
            free(environment->items[i]);
            environment->items[i] = entry;
            return;
        }
    }
    list_adopt(environment, entry);
}

static void pass(List *environment, const char *name)
{
    const char *value = getenv(name);
    if (value) {
        environment_set(environment, name, value);
    }
}

void plan_environment(Plan *plan)
{
    List *environment = &plan->environment;
    environment_set(environment, "PATH", DEFAULT_PATH);
    environment_set(environment, "HOME", plan->home);
    environment_set(environment, "PWD", plan_directory(plan));

    AUTO_LIST List names = list_split(PASSED_NAMES, ' ');
    for (size_t i = 0; i < names.count; i++) {
        pass(environment, names.items[i]);
    }

    for (size_t i = 0; i < plan->policy->environment.count; i++) {
        const char *entry = plan->policy->environment.items[i];
        size_t length = strcspn(entry, "=");
        AUTO_FREE char *name = text_copy_part(entry, length);
        if (entry[length]) {
            environment_set(environment, name, entry + length + 1);
        } else {
            pass(environment, name);
        }
    }
}

List environment_names(const List *environment)
{
    List names = {0};
    for (size_t i = 0; i < environment->count; i++) {
        const char *entry = environment->items[i];
        list_adopt(&names, text_copy_part(entry, strcspn(entry, "=")));
    }
    return names;
}
