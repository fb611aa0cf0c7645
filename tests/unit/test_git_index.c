#include "support.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/units.h"
#include "git/index.h"

typedef struct {
    size_t hash_size;
    Buffer text;
} Listing;

static bool list_entry(const GitIndexEntry *entry, void *context)
{
    Listing *listing = context;
    AUTO_FREE char *object = hex_of(entry->object, listing->hash_size);
    buffer_format(&listing->text, "%o %s 0\t%s\n", entry->mode, object, entry->path);
    return true;
}

/* The entries as `git ls-files --stage` prints them, or NULL. */
static char *list_index(const Buffer *bytes, size_t size, size_t hash_size)
{
    Listing listing = {.hash_size = hash_size};
    bool is_sound = git_index_parse(bytes->data, size, hash_size, list_entry, &listing);
    AUTO_FREE char *text = buffer_take(&listing.text);
    return is_sound ? take_text(&text) : NULL;
}

static Buffer read_index(void)
{
    Buffer bytes = {0};
    assert_int_equal(read_file(AT_FDCWD, ".git/index", MIB, &bytes), 0);
    return bytes;
}

static char *digest_index(void)
{
    AUTO_CLOSE int fd = open_regular(AT_FDCWD, ".git/index");
    char *digest = git_index_digest(fd);
    assert_non_null(digest);
    return digest;
}

/* The names' lengths meet every padding, and one is dropped with a number of two bytes. */
static void make_repository(const char *hash)
{
    AUTO_FREE char *script =
        text_format("rm -rf .git; git init -q --object-format=%s; mkdir -p d; ln -sf a link;"
                    "touch a ab abc abcd abcde abcdef abcdefg abcdefgh d/%0200d 'e f';"
                    "chmod +x ab; git add -A",
                    hash, 0);
    shell(script);
}

TEST(every_version_and_hash_reads_as_git_lists_it)
{
    static const char *const changes[] = {
        "git update-index --index-version 2",
        "git update-index --skip-worktree abc; git write-tree",
        "git update-index --index-version 4",
    };
    for (int is_sha256 = 0; is_sha256 <= 1; is_sha256++) {
        make_repository(is_sha256 ? "sha256" : "sha1");
        for (size_t i = 0; i < LENGTH(changes); i++) {
            shell(changes[i]);
            AUTO_BUFFER Buffer bytes = read_index();
            AUTO_FREE char *expected = shell_output("git ls-files --stage");
            assert_int_equal(bytes.data[7], 2 + i);
            assert_made(list_index(&bytes, bytes.size, is_sha256 ? GIT_SHA256_SIZE : GIT_SHA1_SIZE),
                        expected);
        }
    }
}

TEST(an_index_that_is_cut_short_is_refused)
{
    make_repository("sha1");
    AUTO_BUFFER Buffer bytes = read_index();
    for (size_t size = 0; size < bytes.size; size++) {
        assert_null(list_index(&bytes, size, GIT_SHA1_SIZE));
    }
}

TEST(a_split_index_is_refused)
{
    make_repository("sha1");
    shell("git update-index --split-index");
    AUTO_BUFFER Buffer bytes = read_index();
    assert_null(list_index(&bytes, bytes.size, GIT_SHA1_SIZE));
}

TEST(the_digest_ignores_a_refresh_but_not_a_change)
{
    make_repository("sha1");
    AUTO_FREE char *first = digest_index();

    shell("cp .git/index .git/before; touch -d 2001-01-01 a; git update-index --refresh;"
          "! cmp -s .git/index .git/before");
    assert_made(digest_index(), first);

    shell("echo changed >a; git add a");
    AUTO_FREE char *changed = digest_index();
    assert_string_not_equal(changed, first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_version_and_hash_reads_as_git_lists_it),
        scratch_test(an_index_that_is_cut_short_is_refused),
        scratch_test(a_split_index_is_refused),
        scratch_test(the_digest_ignores_a_refresh_but_not_a_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
