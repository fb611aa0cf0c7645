/*
 * Files that the host got from elsewhere: a kernel's package, and a store of certificates. An input
 * that begins with "\n== " lists the package's files, each as that mark, its path, a newline and
 * its contents.
 */
#define MUTANTS_OF_EACH_SEED 50
#include "packing.h"

#include <sys/mman.h>

#include "authority/java.h"
#include "base/file.h"
#include "isolation/microvm/machine.h"
#include "microvm/initrd.h"

#define MARK "\n== "

static void make_package(const char *next, const char *end, Buffer *package)
{
    AUTO_BUFFER Buffer files = {0};
    struct archive *tar = start_archive(archive_write_set_format_gnutar, &files);
    while (next < end) {
        const char *name = next + strlen(MARK);
        next = memmem(name, (size_t)(end - name), MARK, strlen(MARK)) ?: end;
        const char *newline = memchr(name, '\n', (size_t)(next - name));
        if (newline) {
            AUTO_FREE char *path = text_copy_part(name, (size_t)(newline - name));
            add_file(tar, path, newline + 1, (size_t)(next - newline - 1));
        }
    }
    archive_write_free(tar);

    struct archive *outer = start_archive(archive_write_set_format_ar_bsd, package);
    add_file(outer, "debian-binary", "2.0\n", strlen("2.0\n"));
    add_file(outer, "data.tar", files.data, files.size);
    archive_write_free(outer);
}

/* Another reader finds each module once, in its directory, and in the order of their names. */
static void check_initrd(const Buffer *initrd, size_t most_modules)
{
    struct archive *archive = archive_read_new();
    struct archive_entry *member = NULL;
    archive_read_support_format_cpio(archive);
    require(archive_read_open_memory(archive, initrd->data, initrd->size) == ARCHIVE_OK);
    require(archive_read_next_header(archive, &member) == ARCHIVE_OK);

    AUTO_LIST List names = {0};
    int status = ARCHIVE_OK;
    while ((status = archive_read_next_header(archive, &member)) == ARCHIVE_OK) {
        AUTO_FREE char *start = text_format(INITRD_MODULES "/%03zu-", names.count);
        const char *name = text_after(archive_entry_pathname(member), start);
        require(name && !strpbrk(name, "/.") && !list_contains(&names, name));
        list_add(&names, name);
    }
    require(status == ARCHIVE_EOF && names.count <= most_modules);
    archive_read_free(archive);
}

static void read_as_package(const Buffer *package)
{
    AUTO_CLOSE int file = memfd_create("package", MFD_CLOEXEC);
    require(write_all(file, package->data, package->size) == 0);
    CLEANUP(kernel_done) Kernel kernel = {0};
    Error error;
    if (kernel_read(&kernel, fd_path(file).text, &error) < 0) {
        return;
    }
    require(!strchr(kernel.release, '/'));

    AUTO_BUFFER Buffer program = {0};
    AUTO_BUFFER Buffer initrd = {0};
    kernel_unpack_image(&kernel, &program, &error);
    if (initrd_add_modules(&initrd, &kernel, &error) == 0) {
        check_initrd(&initrd, kernel.module_count);
    }
}

/* What a sandbox is given, in either form, holds just the certificates that were found. */
static void read_as_store(const Buffer *contents)
{
    AUTO_ANCHORS Anchors anchors = {0};
    java_store_read(&anchors, contents);
    anchors_add_contents(&anchors, INPUT_SYSTEM, contents);

    AUTO_BUFFER Buffer bundle = {0};
    AUTO_BUFFER Buffer store = {0};
    Error error;
    size_t count = anchors.count;
    for (size_t i = 0; i < count; i++) {
        anchor_format(&anchors.items[i], &bundle);
    }
    require(java_store_format(&anchors, &store, &error) == 0);
    require(!strstr(buffer_text(&bundle), "KEY-----"));

    for (size_t i = 0; i < count; i++) {
        memset(anchors.items[i].is_from, 0, sizeof anchors.items[i].is_from);
    }
    java_store_read(&anchors, &store);
    anchors_add_contents(&anchors, INPUT_SYSTEM, &bundle);
    require(anchors.count == count);
    for (size_t i = 0; i < count; i++) {
        require(anchors.items[i].is_from[INPUT_JAVA] && anchors.items[i].is_from[INPUT_SYSTEM]);
    }
    ERR_clear_error();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    AUTO_BUFFER Buffer input = {0};
    AUTO_BUFFER Buffer package = {0};
    buffer_add(&input, bytes, size);
    if (text_after(buffer_text(&input), MARK)) {
        make_package(input.data, input.data + size, &package);
        read_as_package(&package);
    } else if (text_after(buffer_text(&input), "!<arch>")) {
        read_as_package(&input);
    } else {
        read_as_store(&input);
    }
    return 0;
}
