#include "base/durability.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/account.h"
#include "base/cleanup.h"
#include "base/path.h"

bool durability_is_wanted_in(int state)
{
    return faccessat(state, EPHEMERAL_MARK, F_OK, 0) < 0;
}

bool durability_is_wanted(void)
{
    AUTO_FREE char *path = account_state_directory();
    AUTO_CLOSE int state = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    return state < 0 || durability_is_wanted_in(state);
}

int durability_flush(int fd)
{
    return durability_is_wanted() ? syncfs(fd) : 0;
}

int sync_directory(int directory, const char *path)
{
    AUTO_CLOSE int fd = openat(directory, *path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        return errno == EACCES ? 0 : -1;
    }
    return fsync(fd) < 0 && errno != EINVAL ? -1 : 0;
}

int sync_parent(int directory, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    return sync_directory(directory, parent);
}
