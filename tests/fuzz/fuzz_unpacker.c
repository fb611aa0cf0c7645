/*
 * `image import`, from an archive to a tree. The input is the archive, unless it begins with '#'.
 * Then each line is a step towards one, since no fuzzer would find the digests of a layout:
 *
 *   KIND NAME [TEXT]   a member: see make_scripted
 *   =                  the members so far become the next blob
 *   b TEXT             so does the text
 *
 * In a text, @N is the hash of blob N, and #N its size. The archive holds the last members, and the
 * blobs. Neither the unpacker's own chroot nor its filter is on, so it must hold without them.
 */
#define MUTANTS_OF_EACH_SEED 50
#include "packing.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/tree.h"
#include "cage.h"
#include "images/names.h"
#include "images/worker/bounds.h"
#include "images/worker/unpacker.h"
#include "layers/store.h"

enum { MOST_BLOBS = 10, MOST_STEPS = 100 };

typedef struct {
    Buffer blobs[MOST_BLOBS];
    Digest hashes[MOST_BLOBS];
    size_t count;
} Blobs;

static char *expand(const Blobs *blobs, const char *text)
{
    Buffer expanded = {0};
    for (; *text; text++) {
        size_t number = (size_t)(text[1] - '0');
        if (*text == '@' && number < blobs->count) {
            buffer_add_text(&expanded, blobs->hashes[number].text);
            text++;
        } else if (*text == '#' && number < blobs->count) {
            buffer_format(&expanded, "%zu", blobs->blobs[number].size);
            text++;
        } else {
            buffer_add_char(&expanded, *text);
        }
    }
    return buffer_take(&expanded);
}

static void add_blob(Blobs *blobs, const char *bytes, size_t size)
{
    if (blobs->count < MOST_BLOBS) {
        blobs->hashes[blobs->count] = digest_of(bytes, size);
        buffer_add(&blobs->blobs[blobs->count++], bytes, size);
    }
}

static mode_t choose_mode(char kind)
{
    switch (kind) {
    case 'd':
    case 'x':
        return AE_IFDIR | 0755;
    case 'l':
        return AE_IFLNK | 0777;
    case 'p':
        return AE_IFIFO | 0600;
    case 'c':
        return AE_IFCHR | 0666;
    case 's':
        return AE_IFREG | S_ISUID | S_ISGID | 0755;
    default:
        return AE_IFREG | 0644;
    }
}

static struct archive_entry *make_scripted(char kind, const char *name, const char *text)
{
    struct archive_entry *member = make_member(name, choose_mode(kind));
    if (kind == 'l') {
        archive_entry_set_symlink(member, text);
    } else if (kind == 'h') {
        archive_entry_set_hardlink(member, text);
    } else if (kind == 'x') {
        archive_entry_xattr_add_entry(member, text, "y", 1);
    } else if (kind == 's') {
        archive_entry_set_uid(member, strtoll(text, NULL, 10));
    }
    return member;
}

static void add_scripted(struct archive *tar, char kind, const char *words)
{
    AUTO_FREE char *name = text_copy_part(words, strcspn(words, " "));
    const char *text = text_after(words + strlen(name), " ") ?: "";
    AUTO_MEMBER struct archive_entry *member = make_scripted(kind, name, text);
    add_member(tar, member, text, kind == 'f' ? strlen(text) : 0);
}

static void follow_script(const char *script, Buffer *output)
{
    Blobs blobs = {0};
    AUTO_LIST List lines = list_split(script, '\n');
    struct archive *tar = start_archive(archive_write_set_format_pax_restricted, output);
    for (size_t i = 1; i < lines.count && i < MOST_STEPS; i++) {
        const char *line = lines.items[i];
        AUTO_FREE char *words = expand(&blobs, text_after(line + 1, " ") ?: "");
        if (line[0] == '=') {
            archive_write_free(tar);
            add_blob(&blobs, output->data, output->size);
            buffer_truncate(output, 0);
            tar = start_archive(archive_write_set_format_pax_restricted, output);
        } else if (line[0] == 'b') {
            add_blob(&blobs, words, strlen(words));
        } else {
            add_scripted(tar, line[0], words);
        }
    }

    for (size_t i = 0; i < blobs.count; i++) {
        AUTO_FREE char *name = text_format("blobs/sha256/%s", blobs.hashes[i].text);
        add_file(tar, name, blobs.blobs[i].data, blobs.blobs[i].size);
        buffer_done(&blobs.blobs[i]);
    }
    archive_write_free(tar);
}

/* All but the new layer, whose entries are those of the current directory. */
static TreeStep describe_outside(const TreeEntry *entry, void *description, Error *error)
{
    (void)error;
    const struct stat *status = &entry->status;
    buffer_format(description, "%s %o\n", entry->path, status->st_mode);
    if (text_equals(entry->name, "layer")) {
        return TREE_SKIP;
    }
    buffer_add(description, &status->st_nlink, sizeof status->st_nlink);
    buffer_add(description, &status->st_mtim, sizeof status->st_mtim);
    buffer_add(description, &status->st_ctim, sizeof status->st_ctim);
    return TREE_ENTER;
}

static void require_outside_unchanged(void)
{
    static Buffer first;
    if (first.size == 0) {
        require(mkdir("/etc", 0755) == 0 && create_file(AT_FDCWD, "/etc/passwd", 0644, "x") == 0);
    }

    AUTO_BUFFER Buffer now = {0};
    Error error;
    TreeEntry root = {.name = "", .path = ""};
    require(stat("/", &root.status) == 0);
    describe_outside(&root, &now, &error);
    require(tree_walk(AT_FDCWD, "/", describe_outside, &now, &error) == 0);
    if (first.size == 0) {
        buffer_add(&first, now.data, now.size);
    }
    require(now.size == first.size && memcmp(now.data, first.data, now.size) == 0);
}

/* To an overlay a device is a deletion, and these attributes are orders. */
static TreeStep require_tame(const TreeEntry *entry, void *size, Error *error)
{
    (void)error;
    mode_t mode = entry->status.st_mode;
    require(S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode));
    *(uint64_t *)size += S_ISREG(mode) ? (uint64_t)entry->status.st_size : 0;

    char names[1024];
    AUTO_FREE char *path = text_format("upper/%s", entry->path);
    ssize_t length = llistxattr(path, names, sizeof names);
    for (ssize_t i = 0; i < length; i += (ssize_t)strlen(names + i) + 1) {
        require(!text_after(names + i, OVERLAY_ATTRIBUTES) && !text_after(names + i, "trusted."));
        require(!text_equals(names + i, "security.capability"));
    }
    return TREE_ENTER;
}

static void check_image(const Unpacked *unpacked)
{
    Error error;
    uint64_t size = 0;
    require(tree_walk(AT_FDCWD, "upper", require_tame, &size, &error) == 0);
    require(unpacked->size <= size && unpacked->size <= IMAGE_MOST_BYTES);
    require(is_content_digest(unpacked->digest) && access("archive", F_OK) < 0);
    for (size_t i = 0; i < unpacked->environment.count; i++) {
        const char *variable = unpacked->environment.items[i];
        require(variable[0] != '=' && strchr(variable, '='));
    }
}

/* The supplier's one answer is there before the question. */
static void unpack(const void *bytes, size_t size)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    AUTO_CLOSE int supplier = ends[0];
    AUTO_CLOSE int socket = ends[1];
    AUTO_FRAME Frame reply = {.type = IMAGE_HERE, .fds = {memfd_create("in", 0)}, .fd_count = 1};
    Error error;
    require(pwrite(reply.fds[0], bytes, size, 0) == (ssize_t)size);
    require(channel_send(supplier, &reply, &error) == 0);

    AUTO_UNPACKED Unpacked unpacked = {0};
    require(mkdir("upper", S_IRWXU) == 0);
    if (unpacker_run(&(ImageOrder){.name = "app"}, INPUT_ARCHIVE, socket, &unpacked, &error) == 0) {
        check_image(&unpacked);
    }
    require(tree_remove(AT_FDCWD, "upper", &error) == 0);
    require(tree_remove(AT_FDCWD, "archive", &error) == 0);

    AUTO_LIST List left = {0};
    require(list_directory(AT_FDCWD, ".", &left) == 0 && left.count == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    AUTO_BUFFER Buffer archive = {0};
    AUTO_FREE char *script = input_text(bytes, size);
    if (script[0] == '#') {
        follow_script(script, &archive);
    } else {
        buffer_add(&archive, bytes, size);
    }

    cage_enter("layer");
    require_outside_unchanged();
    unpack(buffer_text(&archive), archive.size);
    require_outside_unchanged();
    cage_leave();
    return 0;
}
