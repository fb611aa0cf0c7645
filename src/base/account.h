/* Who the caller is. Name services are not asked: they are slow, and a static program has none. */
#pragma once

#include <stdbool.h>

/* $HOME, else the home in /etc/passwd, as an absolute path; NULL if neither says. */
char *account_home(void);

/* The home that /etc/passwd gives a user, where NULL is the caller; or NULL. */
char *account_home_of(const char *login);

/* The name in /etc/passwd, else $USER, else NULL. The caller frees it. */
char *account_login(void);

/* $USER or $LOGNAME if it can stand in /etc/passwd, else "sandbox". */
const char *account_name(void);

/* Whether the caller owns the system. Root of a mere user namespace does not. */
bool account_is_root(void);

/* $CORDON_HOME, else the default; NULL if nothing says. The caller frees it. */
char *account_state_directory(void);

/* $`variable`/cordon if that is absolute, as the XDG rules ask; else ~/`fallback`/cordon or NULL.
 */
char *account_directory(const char *variable, const char *fallback);
