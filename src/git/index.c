#include "git/index.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/digest.h"
#include "base/text.h"
#include "base/units.h"

#define LARGEST_INDEX GIB

enum {
    SIGNATURE_SIZE = 4,
    CHANGE_TIME_SIZE = 8,
    STATUS_BEFORE_MODE = 12, /* nanoseconds, device and inode */
    OWNER_SIZE = 8,
    FLAG_EXTENDED = 0x4000,
    FLAG_NAME_LENGTH = 0x0fff,
    ENTRY_ALIGNMENT = 8,
    PREFIX_COMPRESSED_VERSION = 4,
    DIGEST_CHUNK = 65536,
};

/* Each continuation byte also adds one, so that no number has two spellings. */
static size_t read_offset_number(Reader *reader)
{
    uint32_t byte = reader_number(reader, 1);
    size_t value = byte & 0x7f;
    while (byte & 0x80 && value < PATH_MAX) {
        byte = reader_number(reader, 1);
        value = (value + 1) << 7 | (byte & 0x7f);
    }
    return value;
}

/* `path` holds the previous entry's path, and is left holding this one's. */
static bool read_entry(Reader *reader, uint32_t version, size_t hash_size, Buffer *path,
                       GitIndexEntry *entry)
{
    size_t left_before = reader->left;
    reader_bytes(reader, CHANGE_TIME_SIZE);
    entry->modified = reader_u32(reader);
    reader_bytes(reader, STATUS_BEFORE_MODE);
    entry->mode = reader_u32(reader);
    reader_bytes(reader, OWNER_SIZE);
    entry->size = reader_u32(reader);
    entry->object = reader_bytes(reader, hash_size);

    uint32_t flags = reader_number(reader, 2);
    uint32_t extended_flags = flags & FLAG_EXTENDED ? reader_number(reader, 2) : 0;
    entry->flags = extended_flags << 16 | (flags & ~(uint32_t)FLAG_NAME_LENGTH);

    size_t dropped = version == PREFIX_COMPRESSED_VERSION ? read_offset_number(reader) : path->size;
    const char *rest = reader_text(reader);
    if (!rest || dropped > path->size) {
        return false;
    }
    buffer_truncate(path, path->size - dropped);
    buffer_add_text(path, rest);
    entry->path = buffer_text(path);

    if (version != PREFIX_COMPRESSED_VERSION) {
        size_t used = left_before - reader->left;
        reader_bytes(reader, (ENTRY_ALIGNMENT - used % ENTRY_ALIGNMENT) % ENTRY_ALIGNMENT);
    }
    return !reader->failed && path->size > 0 &&
           MIN(path->size, FLAG_NAME_LENGTH) == (flags & FLAG_NAME_LENGTH);
}

static bool has_only_whole_extensions(Reader *reader, size_t hash_size)
{
    while (!reader->failed && reader->left > hash_size) {
        const unsigned char *signature = reader_bytes(reader, SIGNATURE_SIZE);
        if (signature && memcmp(signature, "link", SIGNATURE_SIZE) == 0) {
            return false;
        }
        reader_bytes(reader, reader_u32(reader));
    }
    return !reader->failed && reader->left == hash_size;
}

bool git_index_parse(const void *bytes, size_t size, size_t hash_size, GitIndexVisitor *visit,
                     void *context)
{
    Reader reader = reader_over(bytes, size);
    const unsigned char *signature = reader_bytes(&reader, SIGNATURE_SIZE);
    uint32_t version = reader_u32(&reader);
    uint32_t count = reader_u32(&reader);
    if (reader.failed || memcmp(signature, "DIRC", SIGNATURE_SIZE) != 0 || version < 2 ||
        version > PREFIX_COMPRESSED_VERSION) {
        return false;
    }

    AUTO_BUFFER Buffer path = {0};
    for (uint32_t i = 0; i < count; i++) {
        GitIndexEntry entry;
        if (!read_entry(&reader, version, hash_size, &path, &entry)) {
            return false;
        }
        if (!visit(&entry, context)) {
            return true;
        }
    }
    return has_only_whole_extensions(&reader, hash_size);
}

bool git_index_read(int fd, size_t hash_size, GitIndexVisitor *visit, void *context)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || (uint64_t)status.st_size > LARGEST_INDEX) {
        return false;
    }

    size_t size = (size_t)status.st_size;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED) {
        return false;
    }
    bool is_sound = git_index_parse(bytes, size, hash_size, visit, context);
    munmap(bytes, size);
    return is_sound;
}

typedef struct {
    size_t hash_size;
    Buffer pending;
} Digesting;

static bool digest_entry(const GitIndexEntry *entry, void *context)
{
    Digesting *digesting = context;
    Buffer *pending = &digesting->pending;
    buffer_add_field(pending, entry->path, strlen(entry->path));
    buffer_add_u32(pending, entry->mode);
    buffer_add_u32(pending, entry->flags);
    buffer_add(pending, entry->object, digesting->hash_size);

    if (pending->size > DIGEST_CHUNK) {
        Digest so_far = digest_of(pending->data, pending->size);
        buffer_truncate(pending, 0);
        buffer_add_text(pending, so_far.text);
    }
    return true;
}

/* An index does not say which hash it uses, but it parses to its end with only the right one. */
char *git_index_digest(int fd)
{
    static const size_t hash_sizes[] = {GIT_SHA1_SIZE, GIT_SHA256_SIZE};

    char *result = NULL;
    for (size_t i = 0; i < LENGTH(hash_sizes) && !result; i++) {
        Digesting digesting = {.hash_size = hash_sizes[i]};
        if (git_index_read(fd, hash_sizes[i], digest_entry, &digesting)) {
            Digest digest = digest_of(buffer_text(&digesting.pending), digesting.pending.size);
            result = text_copy(digest.text);
        }
        buffer_done(&digesting.pending);
    }
    return result;
}
