/*
 * cordon-authority KIND=PATH...
 *
 * Makes the authority and the set of stores for these inputs in $CORDON_HOME, unless they exist.
 * It is a program of its own so that a start which finds them there does not load OpenSSL.
 */
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include "authority/authority.h"
#include "authority/java.h"
#include "authority/publish.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/units.h"

#define LARGEST_INPUT (16 * MIB)

static int read_required(Anchors *anchors, const char *path, Error *error)
{
    AUTO_BUFFER Buffer contents = {0};
    if (read_file(AT_FDCWD, path, LARGEST_INPUT, &contents) < 0) {
        return errno == EINVAL ? fail(error, "the CA file %s is not a regular file", path)
                               : fail_errno(error, "cannot read the CA file %s", path);
    }
    if (!anchors_add_contents(anchors, INPUT_EXTRA, &contents)) {
        return fail(error, "the CA file %s holds no certificate in PEM or DER to trust", path);
    }
    return 0;
}

static void read_file_if_there(Anchors *anchors, InputKind kind, const char *path)
{
    AUTO_BUFFER Buffer contents = {0};
    if (read_file(AT_FDCWD, path, LARGEST_INPUT, &contents) < 0) {
        return;
    }
    if (kind == INPUT_JAVA) {
        java_store_read(anchors, &contents);
    } else {
        anchors_add_contents(anchors, kind, &contents);
    }
}

/* The programs that these inputs are meant for pass over what they cannot read, too. */
static void read_optional(Anchors *anchors, InputKind kind, const char *path)
{
    AUTO_LIST List names = {0};
    if (kind != INPUT_OPENSSL || list_directory(AT_FDCWD, path, &names) < 0) {
        read_file_if_there(anchors, kind, path);
    }
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *entry = path_join(path, names.items[i]);
        read_file_if_there(anchors, kind, entry);
    }
}

static int read_inputs(Anchors *anchors, const Inputs *inputs, Error *error)
{
    for (InputKind kind = 0; kind < INPUT_KINDS; kind++) {
        const List *paths = &inputs->paths[kind];
        for (size_t i = 0; i < paths->count; i++) {
            if (kind != INPUT_EXTRA && kind != INPUT_ISSUER) {
                read_optional(anchors, kind, paths->items[i]);
            } else if (read_required(anchors, paths->items[i], error) < 0) {
                return -1;
            }
        }
    }
    return 0;
}

static bool needs_own_authority(const Inputs *inputs)
{
    return inputs->paths[INPUT_ISSUER].count == 0;
}

/* The stamp is taken before anything is read, so that a change meanwhile makes the set stale. */
static int ensure_stores(const State *state, const Inputs *inputs, Error *error)
{
    Stamp stamp = stores_stamp(state, inputs);
    if (stores_hold(state, &stamp)) {
        return 0;
    }

    AUTO_ANCHORS Anchors anchors = {0};
    AUTO_FREE char *authority = path_join(state->path, AUTHORITY_FILE);
    if ((needs_own_authority(inputs) && read_required(&anchors, authority, error) < 0) ||
        read_inputs(&anchors, inputs, error) < 0 ||
        publish_stores(state, &stamp, &anchors, error) < 0) {
        return -1;
    }
    retire_stores(state);
    return 0;
}

/* Runs that start together take turns, and all but the first find the work done. */
static int take_turn(const State *state, Error *error)
{
    mkdirat(state->directory, STATE_CERTIFICATES, S_IRWXU);
    AUTO_CLOSE int turn =
        open_exactly(state->directory, STATE_CERTIFICATES, O_RDONLY | O_DIRECTORY);
    if (turn < 0 || TEMP_FAILURE_RETRY(flock(turn, LOCK_EX)) < 0) {
        return fail_errno(error, "cannot lock %s/" STATE_CERTIFICATES, state->path);
    }
    return take_fd(&turn);
}

static int run(char *const *arguments, Error *error)
{
    AUTO_INPUTS Inputs inputs = {0};
    for (; *arguments; arguments++) {
        if (inputs_add_argument(&inputs, *arguments, error) < 0) {
            return -1;
        }
    }

    AUTO_STATE State state = {0};
    AUTO_CLOSE int turn = state_open(&state, error) < 0 ? -1 : take_turn(&state, error);
    if (turn < 0 || (needs_own_authority(&inputs) && authority_ensure(&state, error) < 0)) {
        return -1;
    }
    return ensure_stores(&state, &inputs, error);
}

int main(int count, char **arguments)
{
    ignore_write_signals();

    /* A core dump would hold the key. */
    prctl(PR_SET_DUMPABLE, 0);

    /* Root's sandbox reads the stores under another uid. */
    umask(S_IWGRP | S_IWOTH);

    Error error;
    if (count > 0 && run(arguments + 1, &error) < 0) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
