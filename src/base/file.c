#include "base/file.h"

#include <dirent.h>
#include <limits.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include "base/path.h"
#include "base/text.h"

enum { READ_SIZE = 4096, PIECE_SIZE = 32768, MOST_LINKS_FOLLOWED = 40, MOST_TRIES = 16 };

/* The guest runs under filters that refuse openat2. For a plain name O_NOFOLLOW does as much. */
static int open_name_by_name(int directory, const char *path, int flags)
{
    AUTO_LIST List names = list_split(path, '/');
    if (path[0] == '/' || list_contains(&names, "..")) {
        errno = ENOSYS;
        return -1;
    }
    AUTO_CLOSE int reached = -1;
    for (size_t i = 0; i < names.count; i++) {
        int step = i + 1 < names.count ? O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC : flags;
        AUTO_CLOSE int parent = reached;
        reached = openat(i == 0 ? directory : parent, names.items[i], step, 0);
        if (reached < 0) {
            return -1;
        }
    }
    return take_fd(&reached);
}

int open_exactly(int directory, const char *path, int flags)
{
    path = *path ? path : ".";
    flags |= O_CLOEXEC | O_NOFOLLOW;
    struct open_how how = {
        .flags = (unsigned)flags,
        .resolve = RESOLVE_NO_SYMLINKS | (path[0] == '/' ? 0 : RESOLVE_BENEATH),
    };

    /* A rename anywhere on the machine can leave the kernel unsure where a ".." led. */
    int fd = -1;
    int tries = 0;
    do {
        fd = (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
    } while (fd < 0 && errno == EAGAIN && ++tries < MOST_TRIES);
    return fd < 0 && errno == ENOSYS ? open_name_by_name(directory, path, flags) : fd;
}

/* Takes over `opened`, which may be the -1 of a failed open. */
static int require_regular(int opened)
{
    AUTO_CLOSE int fd = opened;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        return -1;
    }
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
        return -1;
    }
    return take_fd(&fd);
}

int open_regular(int directory, const char *path)
{
    return require_regular(open_exactly(directory, path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
}

int stat_exactly(int directory, const char *path, struct stat *status)
{
    AUTO_CLOSE int fd = open_exactly(directory, path, O_PATH);
    return fd < 0 ? -1 : fstat(fd, status);
}

bool means_absent(int number)
{
    return number == ENOENT || number == ENOTDIR || number == ELOOP;
}

int read_all(int fd, size_t limit, Buffer *contents)
{
    size_t total = 0;
    for (;;) {
        size_t room = MAX(READ_SIZE, total);
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(contents, room), room));
        if (size <= 0) {
            return (int)size;
        }

        buffer_commit(contents, (size_t)size);
        total += (size_t)size;
        if (total > limit) {
            errno = EFBIG;
            return -1;
        }
    }
}

int write_all(int fd, const void *bytes, size_t size)
{
    const char *next = bytes;
    while (size > 0) {
        ssize_t written = write(fd, next, size);
        if (written >= 0) {
            next += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) {
            /* An inherited descriptor may be non-blocking, and is not ours to change. */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return -1;
        }
    }
    return 0;
}

int read_file(int directory, const char *path, size_t limit, Buffer *contents)
{
    int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    AUTO_CLOSE int fd = require_regular(openat(directory, path, flags));
    return fd < 0 ? -1 : read_all(fd, limit, contents);
}

int write_setting(int directory, const char *path, const char *text)
{
    AUTO_CLOSE int fd = openat(directory, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -1 : write_all(fd, text, strlen(text));
}

int create_file(int directory, const char *path, mode_t mode, const char *text)
{
    AUTO_CLOSE int fd = openat(directory, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return fd < 0 ? -1 : write_all(fd, text, strlen(text));
}

int make_directories(int directory, const char *path, mode_t mode)
{
    if (!*path || mkdirat(directory, path, mode) == 0 || errno == EEXIST) {
        return 0;
    }
    if (errno != ENOENT) {
        return -1;
    }

    AUTO_FREE char *parent = path_parent(path);
    if (make_directories(directory, parent, mode) < 0) {
        return -1;
    }
    return mkdirat(directory, path, mode) == 0 || errno == EEXIST ? 0 : -1;
}

int list_directory(int directory, const char *path, List *names)
{
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    AUTO_CLOSE int fd =
        *path ? open_exactly(directory, path, flags) : openat(directory, ".", flags);
    if (fd < 0) {
        return -1;
    }

    _Alignas(struct dirent64) char entries[2 * READ_SIZE];
    ssize_t size = 0;
    while ((size = getdents64(fd, entries, sizeof entries)) > 0) {
        for (ssize_t offset = 0; offset < size;) {
            const struct dirent64 *entry = (const void *)(entries + offset);
            if (!text_equals(entry->d_name, ".") && !text_equals(entry->d_name, "..")) {
                list_add(names, entry->d_name);
            }
            offset += entry->d_reclen;
        }
    }
    return (int)size;
}

char *read_last_link(int directory, const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(directory, path, target, sizeof target);
    return length < 0 ? NULL : text_copy_part(target, (size_t)length);
}

char *read_link(int directory, const char *path)
{
    AUTO_CLOSE int link = open_exactly(directory, path, O_PATH);
    return link < 0 ? NULL : read_last_link(link, "");
}

/* Moves *place, which holds no link, along `path`. */
static int follow(char **place, const char *path, List *links)
{
    if (path[0] == '/') {
        text_replace(place, "/");
    }

    AUTO_LIST List names = list_split(path, '/');
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *next = path_absolute(*place, names.items[i]);
        struct stat status;
        if (lstat(next, &status) < 0) {
            return -1;
        }
        if (!S_ISLNK(status.st_mode)) {
            text_replace(place, next);
            continue;
        }

        if (links->count >= MOST_LINKS_FOLLOWED) {
            errno = ELOOP;
            return -1;
        }
        list_add(links, next);
        AUTO_FREE char *target = read_link(AT_FDCWD, next);
        if (!target || follow(place, target, links) < 0) {
            return -1;
        }
    }
    return 0;
}

int list_links_on_the_way(const char *path, List *links)
{
    AUTO_FREE char *place = text_copy("/");
    return follow(&place, path, links);
}

char *from_current_directory(const char *path)
{
    AUTO_FREE char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    return here ? path_join(here, path) : text_copy(path);
}

char *follow_as_far_as_possible(const char *path)
{
    AUTO_LIST List links = {0};
    char *place = text_copy("/");
    follow(&place, path, &links);
    return place;
}

int change_mode(int directory, const char *path, mode_t mode)
{
    AUTO_CLOSE int fd = open_exactly(directory, path, O_PATH);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        return -1;
    }
    if (S_ISLNK(status.st_mode)) {
        errno = ELOOP;
        return -1;
    }
    return chmod(fd_path(fd).text, mode);
}

/* Not every file system can splice. Like sendfile, this moves `start` on. */
static ssize_t copy_some(int source, int target, off_t *start, size_t most)
{
    ssize_t size = sendfile(target, source, start, most);
    if (size >= 0 || (errno != EINVAL && errno != ENOSYS)) {
        return size;
    }
    char bytes[PIECE_SIZE];
    size = pread(source, bytes, MIN(most, sizeof bytes), *start);
    if (size < 0 || write_all(target, bytes, (size_t)size) < 0) {
        return -1;
    }
    *start += size;
    return size;
}

static int copy_range(int source, int target, off_t start, off_t end)
{
    if (lseek(target, start, SEEK_SET) < 0) {
        return -1;
    }
    while (start < end) {
        ssize_t copied = copy_some(source, target, &start, (size_t)(end - start));
        if (copied <= 0) {
            return (int)copied;
        }
    }
    return 0;
}

int copy_contents(int source, int target)
{
    off_t size = lseek(source, 0, SEEK_END);
    off_t end = 0;
    while (end < size) {
        off_t start = lseek(source, end, SEEK_DATA);
        if (start < 0 && errno == ENXIO) {
            break;
        }
        end = start < 0 ? -1 : lseek(source, start, SEEK_HOLE);
        if (end < 0 || copy_range(source, target, start, end) < 0) {
            return -1;
        }
    }
    return size < 0 ? -1 : ftruncate(target, size);
}

static off_t next_data(int fd, off_t offset, off_t size)
{
    off_t start = lseek(fd, offset, SEEK_DATA);
    if (start < 0) {
        return errno == ENXIO ? size : offset;
    }
    return start;
}

int same_contents(int left, int right)
{
    off_t size = lseek(left, 0, SEEK_END);
    if (size != lseek(right, 0, SEEK_END)) {
        return 0;
    }

    char left_bytes[PIECE_SIZE];
    char right_bytes[PIECE_SIZE];
    for (off_t offset = 0; offset < size;) {
        ssize_t left_size = pread(left, left_bytes, sizeof left_bytes, offset);
        ssize_t right_size = pread(right, right_bytes, sizeof right_bytes, offset);
        if (left_size < 0 || right_size < 0) {
            return -1;
        }
        if (left_size == 0 || left_size != right_size ||
            memcmp(left_bytes, right_bytes, (size_t)left_size) != 0) {
            return 0;
        }

        /* Shared holes are skipped: a sparse file may claim terabytes. */
        offset += left_size;
        if (offset < size) {
            off_t left_data = next_data(left, offset, size);
            off_t right_data = next_data(right, offset, size);
            offset = MIN(left_data, right_data);
        }
    }
    return 1;
}

FdPath fd_path(int fd)
{
    FdPath path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}
