/*
 * The program behind `cordon worker`. Its one argument is JSON from cli/worker.c, which has checked
 * it. The key comes on a descriptor, so that it is in no process's arguments or variables.
 *
 *   worker -+- dialler
 *           +- a process for each call -+- wardens, one for each sandbox
 *                                       +- tenders, one for each command
 *
 * Wardens and tenders are detached. So a worker that is killed and started again carries on.
 */
#include "base/escape.h"
#include "base/file.h"
#include "base/path.h"
#include "base/process.h"
#include "base/units.h"
#include "fleet/peer_keys.h"
#include "fleet/presence.h"
#include "fleet/speech.h"
#include "worker/aptitude.h"
#include "worker/transience.h"
#include "worker/watch.h"

#define WORKER_DIRECTORY "worker"

static const char *text_of(const json_t *settings, const char *name)
{
    return json_string_value(json_object_get(settings, name));
}

/* Returns the lock, which lasts as long as the descriptor. */
static int open_state(State *top, Error *error)
{
    AUTO_STATE State users = {0};
    if (state_open(&users, error) < 0) {
        return -1;
    }
    AUTO_FREE char *path = path_join(users.named_path, WORKER_DIRECTORY);
    if (setenv("CORDON_HOME", path, 1) < 0 || chdir("/") < 0) {
        return fail_errno(error, "cannot enter %s", path);
    }
    if (state_open(top, error) < 0) {
        return -1;
    }
    int lock = presence_take(top, PRESENCE_BERTH, SERVER_PRESENCE);
    if (lock < 0) {
        return fail(error, "another worker uses %s; give this one a CORDON_HOME of its own", path);
    }
    return lock;
}

static json_t *describe(State *top, const json_t *settings, Error *error)
{
    AUTO_LIST List wanted = speech_texts(json_object_get(settings, "isolation"));
    AUTO_LIST List tiers = {0};
    if (aptitude_find_tiers(top, &wanted, &tiers, error) < 0) {
        return NULL;
    }
    return json_pack("{sOsosbsO}", "room", json_object_get(settings, "room"), "tiers",
                     json_from_list(&tiers), "gpu", aptitude_has_gpu(), "once",
                     json_object_get(settings, "once"));
}

static int work(const json_t *settings, Error *error)
{
    AUTO_CLOSE int key_source = (int)json_integer_value(json_object_get(settings, "key"));
    const char *authorities_file = text_of(settings, "ca");
    AUTO_BUFFER Buffer authorities = {0};
    fcntl(key_source, F_SETFD, FD_CLOEXEC);
    if (authorities_file && read_file(AT_FDCWD, authorities_file, MIB, &authorities) < 0) {
        return fail_errno(error, "--ca: cannot read %s", authorities_file);
    }

    AUTO_STATE State top = {0};
    AUTO_CLOSE int lock = open_state(&top, error);
    bool is_once = json_is_true(json_object_get(settings, "once"));
    if (lock < 0 || transience_settle(&top, is_once, error) < 0) {
        return -1;
    }
    AUTO_JSON json_t *about = describe(&top, settings, error);
    if (!about) {
        return -1;
    }

    /* It was written at once. A buffer that grows would leave copies behind. */
    char key[PEER_KEY_LONGEST + 1] = "";
    if (read(key_source, key, PEER_KEY_LONGEST) <= 0) {
        return fail(error, "no key was handed over");
    }
    close_fd(&key_source);

    Station station = {
        .server = text_of(settings, "server"),
        .authorities = authorities_file ? buffer_text(&authorities) : NULL,
    };
    WatchOrder order = {&top, station, is_once,
                        json_integer_value(json_object_get(settings, "gives_up_after"))};
    OutpostOrder dialling = {
        .server = station.server,
        .authorities = station.authorities,
        .key = key,
        .state = &top,
        .name = text_of(settings, "name"),
        .greeting = about,
    };
    return watch_stand(&order, dialling, error);
}

int main(int count, char **words)
{
    ignore_write_signals();

    AUTO_JSON json_t *settings = count == 2 ? json_loads(words[1], 0, NULL) : NULL;
    Error error;
    if (!text_of(settings, "server") || !text_of(settings, "name")) {
        notice("this program is started by: cordon worker");
        return EXIT_FAILURE;
    }
    if (work(settings, &error) < 0) {
        notice("%s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
