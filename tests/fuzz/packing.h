/* Writes archives for a harness. Their checksums would stop nearly every mutation of the bytes. */
#pragma once

#include "fuzz.h"

#include <archive.h>
#include <archive_entry.h>

#define AUTO_MEMBER CLEANUP(member_release)

static inline void member_release(struct archive_entry **member)
{
    archive_entry_free(*member);
}

static inline la_ssize_t keep_written(struct archive *archive, void *output, const void *bytes,
                                      size_t size)
{
    (void)archive;
    buffer_add(output, bytes, size);
    return (la_ssize_t)size;
}

/* `output` is whole after archive_write_free. */
static inline struct archive *start_archive(int (*set_format)(struct archive *), Buffer *output)
{
    struct archive *archive = archive_write_new();
    require(set_format(archive) == ARCHIVE_OK);
    archive_write_set_bytes_per_block(archive, 0);
    require(archive_write_open(archive, output, NULL, keep_written, NULL) == ARCHIVE_OK);
    return archive;
}

static inline struct archive_entry *make_member(const char *name, mode_t mode)
{
    struct archive_entry *member = archive_entry_new();
    archive_entry_set_pathname(member, name);
    archive_entry_set_mode(member, mode);
    return member;
}

/* One that the format cannot hold is left out. */
static inline void add_member(struct archive *archive, struct archive_entry *member,
                              const void *contents, size_t size)
{
    archive_entry_set_size(member, (la_int64_t)size);
    if (archive_write_header(archive, member) >= ARCHIVE_WARN && size > 0) {
        archive_write_data(archive, contents, size);
    }
}

static inline void add_file(struct archive *archive, const char *name, const void *contents,
                            size_t size)
{
    AUTO_MEMBER struct archive_entry *member = make_member(name, AE_IFREG | 0644);
    add_member(archive, member, contents, size);
}
