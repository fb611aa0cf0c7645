#include "base/account.h"

#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

typedef enum { FIELD_LOGIN, FIELD_HOME } Field;

/* NULL stands for the caller. */
static char *read_passwd(const char *login, Field field)
{
    FILE *passwd = fopen("/etc/passwd", "re");
    if (!passwd) {
        return NULL;
    }

    const struct passwd *entry = fgetpwent(passwd);
    while (entry && (login ? !text_equals(entry->pw_name, login) : entry->pw_uid != getuid())) {
        entry = fgetpwent(passwd);
    }
    char *value = entry ? text_copy(field == FIELD_HOME ? entry->pw_dir : entry->pw_name) : NULL;
    fclose(passwd);
    return value;
}

char *account_home_of(const char *login)
{
    AUTO_FREE char *home = read_passwd(login, FIELD_HOME);
    return home && home[0] == '/' ? path_absolute("/", home) : NULL;
}

char *account_login(void)
{
    char *login = read_passwd(NULL, FIELD_LOGIN);
    return login ? login : text_copy_optional(getenv("USER"));
}

char *account_home(void)
{
    const char *home = getenv("HOME");
    return home && home[0] == '/' ? path_absolute("/", home) : account_home_of(NULL);
}

const char *account_name(void)
{
    const char *name = getenv("USER");
    if (!name) {
        name = getenv("LOGNAME");
    }
    bool is_usable = name && *name && !strpbrk(name, ":\n, ") && !text_equals(name, "root");
    return is_usable ? name : "sandbox";
}

static bool is_owned_by_root(const char *path)
{
    struct stat status;
    return stat(path, &status) < 0 || status.st_uid == 0;
}

/* /proc belongs to the machine's root, and /etc to the root of a container. */
bool account_is_root(void)
{
    return geteuid() == 0 && (is_owned_by_root("/proc") || is_owned_by_root("/etc"));
}

char *account_directory(const char *variable, const char *fallback)
{
    const char *base = getenv(variable);
    if (base && base[0] == '/') {
        return path_absolute(base, "cordon");
    }

    AUTO_FREE char *home = account_home();
    return home ? text_format("%s/%s/cordon", text_equals(home, "/") ? "" : home, fallback) : NULL;
}

char *account_state_directory(void)
{
    const char *chosen = getenv("CORDON_HOME");
    return chosen && *chosen ? from_current_directory(chosen)
                             : account_directory("XDG_STATE_HOME", ".local/state");
}
