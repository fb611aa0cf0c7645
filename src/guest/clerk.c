#include "guest/clerk.h"

#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "base/account.h"
#include "base/capabilities.h"
#include "base/file.h"
#include "base/owners.h"
#include "base/process.h"
#include "base/text.h"
#include "channel/file_tools.h"
#include "guest/accounts.h"
#include "guest/clerk_job.h"

enum { WORD_PLACE = 1, WORD_VERB, WORD_PATH, WORD_DETAIL, WORD_REST };
enum { WORD_ACCOUNT = WORD_REST, WORD_WORKDIR, WORDS_IN_SANDBOX };
enum { WORD_DIRECTORY = WORD_REST, WORD_USER, WORD_GROUP, WORD_MODE, WORD_FORCE, WORDS_IN_VOLUME };

enum { USUAL_MASK = 022, LARGEST_MAP = 4096 };

/* On the host no sandbox's limit holds it, and it reads each directory's names whole. */
enum { MOST_MEMORY = 256 * 1024 * 1024 };

static int perform(Job job, char **words, Error *error)
{
    static const struct {
        const char *word;
        Verb *run;
        bool suits_volume; /* no program may run on the host, and a move can start mv */
    } verbs[] = {
        {VERB_STAT, verb_stat, true},       {VERB_MAKE_DIRECTORY, verb_make_directory, true},
        {VERB_MOVE, verb_move, false},      {VERB_CHANGE, verb_change, true},
        {VERB_LIST, verb_list, true},       {VERB_REMOVE, verb_remove, true},
        {VERB_MEASURE, verb_measure, true}, {VERB_READ, verb_read, true},
        {VERB_WRITE, verb_write, true},     {VERB_WATCH, verb_watch, false},
    };
    AUTO_FREE char *path = job_resolve(&job, words[WORD_PATH]);
    job.path = path;
    job.detail = words[WORD_DETAIL];
    umask(USUAL_MASK);
    for (size_t i = 0; i < LENGTH(verbs); i++) {
        if (text_equals(words[WORD_VERB], verbs[i].word) &&
            (verbs[i].suits_volume || !job.is_in_volume)) {
            return verbs[i].run(&job, error);
        }
    }
    return fail(error, "the clerk cannot %.40s", words[WORD_VERB]);
}

static bool has_one_user(void)
{
    AUTO_BUFFER Buffer map = {0};
    return read_file(AT_FDCWD, "/proc/self/uid_map", LARGEST_MAP, &map) == 0 &&
           text_ends_with(buffer_text(&map), " 1\n") &&
           strchr(map.data, '\n') == map.data + map.size - 1;
}

/* There /etc/passwd is the host's. */
static int find_sole_account(const char *name, Login *login, Error *error)
{
    const char *home = getenv("HOME");
    if (!text_equals(name, USUAL_NAME) || !home) {
        error_set(error, "with isolation: landlock the only account is " USUAL_NAME);
        error->number = ESRCH;
        return -1;
    }
    *login = (Login){text_copy(name), geteuid(), getegid(), text_copy(home), NULL};
    return 0;
}

static int work_in_sandbox(char **words, Error *error)
{
    AUTO_LOGIN Login login = {0};
    bool is_enclosed = text_equals(words[0], ENCLOSED_GUEST_PATH);
    if ((is_enclosed ? find_sole_account : login_find)(words[WORD_ACCOUNT], &login, error) < 0) {
        return -1;
    }
    Job job = {
        .home = login.home,
        .workdir = words[WORD_WORKDIR],
        .temporary = is_enclosed ? getenv("TMPDIR") : NULL,
        .user = login.user,
        .group = login.group,
        .given_user = NOT_GIVEN,
        .given_group = NOT_GIVEN,
        .given_mode = NOT_GIVEN,
        .is_forced = true,
        .sole_owner = is_enclosed || has_one_user() ? login.name : NULL,
    };
    return perform(job, words, error);
}

/*
 * Sandboxes change the volume meanwhile. With it as the root, the kernel keeps every path inside,
 * whatever links it meets; and a sandbox cannot move a directory out of its mount.
 */
static int shut_in(const char *directory, Error *error)
{
    uint32_t kept = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER;
    close_all_but((int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, 3);
    if (owners_enter(error) < 0) {
        return -1;
    }

    /* It fails only where the limit is lower already. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){MOST_MEMORY, MOST_MEMORY});
    if (chroot(directory) < 0 || chdir("/") < 0 || capabilities_hold_only(kept) < 0) {
        return fail(error, "cannot enter the volume: %s", strerror(errno));
    }
    return 0;
}

static int work_in_volume(char **words, Error *error)
{
    Job job = {
        .home = "/",
        .workdir = "",
        .given_user = strtol(words[WORD_USER], NULL, 10),
        .given_group = strtol(words[WORD_GROUP], NULL, 10),
        .given_mode = strtol(words[WORD_MODE], NULL, 10),
        .is_forced = text_equals(words[WORD_FORCE], "1"),
        .is_in_volume = true,
        .swaps_owners = account_is_root(),
    };
    job.user = job.given_user == NOT_GIVEN ? USUAL_ID : (uid_t)job.given_user;
    job.group = job.given_group == NOT_GIVEN ? USUAL_ID : (gid_t)job.given_group;
    return shut_in(words[WORD_DIRECTORY], error) < 0 ? -1 : perform(job, words, error);
}

bool clerk_is_meant(int count, char **words)
{
    return (count == WORDS_IN_SANDBOX && text_equals(words[WORD_PLACE], CLERK_IN_SANDBOX)) ||
           (count == WORDS_IN_VOLUME && text_equals(words[WORD_PLACE], CLERK_IN_VOLUME));
}

int clerk_run(char **words)
{
    /* It must live to remove a file that is half written. */
    ignore_write_signals();

    Error error;
    int result = text_equals(words[WORD_PLACE], CLERK_IN_VOLUME) ? work_in_volume(words, &error)
                                                                 : work_in_sandbox(words, &error);
    if (result < 0) {
        AUTO_BUFFER Buffer failure = {0};
        buffer_add_u32(&failure, (uint32_t)error.number);
        buffer_add_terminated(&failure, error.message);
        outgoing_add(RECORD_FAILED, &failure);
    }
    return outgoing_flush(&error) < 0 || result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
