#include "scanner/scanner.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/process.h"
#include "scanner/wire.h"

/*
 * A worker's queue fits in its socket, so sending never blocks while the worker waits to answer.
 * All queues together stay well within the usual limit of 1024 descriptors.
 */
enum { LONGEST_QUEUE = 8, MOST_QUEUED = 256, MOST_WORKERS = 128 };

/* Another worker takes longer to start than a few small files take to read. */
enum { SMALL_JOBS = 4, SMALL_FILE_SIZE = 1024 * 1024 };

/* Of each check: the new values and "more", and the inherited ones. */
enum { MOST_ANSWERS = CHECK_COUNT * 2 * (SIGHTINGS_MOST + 1) };

/* Kept until it is answered, so that a worker's death costs only the file that it was reading. */
typedef struct {
    size_t tag;
    Frame frame;
} Queued;

typedef struct {
    pid_t pid;
    Channel channel;
    bool is_ready;
    Queued queue[LONGEST_QUEUE];
    size_t queue_size;
    size_t answers; /* to the first in the queue */
} Worker;

struct Scanner {
    ScanListener listener;
    char *program;
    Frame setup;
    Worker *workers;
    size_t worker_count;
    size_t most_workers;
    size_t job_count;
};

static void stop_worker(Worker *worker)
{
    if (worker->pid > 0) {
        kill(worker->pid, SIGKILL);
        process_wait(worker->pid);
    }
    worker->pid = -1;
    channel_done(&worker->channel);
}

/* If the worker has died, reading from it will tell. */
static int send_order(Worker *worker, const Frame *frame, Error *error)
{
    if (channel_send(worker->channel.socket, frame, error) < 0 && error->number != EPIPE &&
        error->number != ECONNRESET) {
        return fail_within(error, "cannot reach the scanner");
    }
    return 0;
}

static int start_worker(const Scanner *scanner, Worker *worker, Error *error)
{
    worker->channel = (Channel){.socket = -1, .largest_payload = SCAN_LARGEST_ANSWER};
    worker->is_ready = false;

    Helper helper = {
        .arguments = (const char *const[]){scanner->program, NULL},
        .output = -1,
        .errors = -1,
        .is_detached = true,
    };
    worker->pid = helper_start_linked(&helper, &worker->channel.socket, error);
    return worker->pid < 0 ? -1 : send_order(worker, &scanner->setup, error);
}

Scanner *scanner_open(const ScanSetup *setup, Error *error)
{
    Scanner *scanner = allocate(sizeof *scanner);
    scanner->listener = setup->listener;
    scanner->most_workers = MIN(process_count_cores(), MOST_WORKERS);
    scanner->workers = allocate(scanner->most_workers * sizeof(Worker));
    scan_setup_encode(setup, &scanner->setup);

    scanner->program = find_own_program("cordon-scanner", error);
    if (!scanner->program ||
        start_worker(scanner, &scanner->workers[scanner->worker_count++], error) < 0) {
        scanner_close(&scanner);
    }
    return scanner;
}

void scanner_close(Scanner **scanner)
{
    if (!*scanner) {
        return;
    }
    for (size_t i = 0; i < (*scanner)->worker_count; i++) {
        Worker *worker = &(*scanner)->workers[i];
        stop_worker(worker);
        for (size_t j = 0; j < worker->queue_size; j++) {
            frame_done(&worker->queue[j].frame);
        }
    }
    frame_done(&(*scanner)->setup);
    free((*scanner)->workers);
    free((*scanner)->program);
    free(*scanner);
    *scanner = NULL;
}

static void finish_first(const Scanner *scanner, Worker *worker, const char *media_type)
{
    scanner->listener.finish(worker->queue[0].tag, media_type, scanner->listener.context);
    frame_done(&worker->queue[0].frame);
    memmove(worker->queue, worker->queue + 1, --worker->queue_size * sizeof(Queued));
    worker->answers = 0;
}

static int replace_worker(const Scanner *scanner, Worker *worker, Error *error)
{
    static const Sighting failure = {
        .check = CHECK_NOT_SCANNED,
        .rule = "scanner-failed",
        .excerpt = "the scanner ran out of time or memory, or crashed",
    };

    stop_worker(worker);
    if (!worker->is_ready) {
        return fail(error, "%s ended as it started; run it to see why", scanner->program);
    }
    scanner->listener.sight(worker->queue[0].tag, &failure, scanner->listener.context);
    finish_first(scanner, worker, NULL);

    int result = start_worker(scanner, worker, error);
    for (size_t i = 0; i < worker->queue_size && result == 0; i++) {
        result = send_order(worker, &worker->queue[i].frame, error);
    }
    return result;
}

static int take_answer(const Scanner *scanner, Worker *worker, const Frame *answer, Error *error)
{
    const char *text = answer->payload.size > 0 ? buffer_text(&answer->payload) : NULL;
    if (!worker->is_ready && answer->type == SCAN_READY) {
        worker->is_ready = true;
        return text ? fail(error, "%s", text) : 0;
    }
    if (worker->is_ready && answer->type == SCAN_FINISHED) {
        finish_first(scanner, worker, text);
        return 0;
    }

    Sighting sighting;
    if (!worker->is_ready || !sighting_decode(answer, &sighting) ||
        ++worker->answers > MOST_ANSWERS) {
        return replace_worker(scanner, worker, error);
    }
    scanner->listener.sight(worker->queue[0].tag, &sighting, scanner->listener.context);
    return 0;
}

static bool is_busy(const Worker *worker)
{
    return !worker->is_ready || worker->queue_size > 0;
}

static int hear_worker(const Scanner *scanner, Worker *worker, Error *error)
{
    while (is_busy(worker)) {
        AUTO_FRAME Frame answer = {0};
        ChannelEvent event = channel_receive(&worker->channel, &answer, error);
        if (event == CHANNEL_WAITING) {
            break;
        }
        if (event != CHANNEL_FRAME) {
            return replace_worker(scanner, worker, error);
        }
        if (take_answer(scanner, worker, &answer, error) < 0) {
            return -1;
        }
    }
    return 0;
}

/* Waits for news from a worker, of which at least one must be busy. */
static int hear_workers(Scanner *scanner, Error *error)
{
    struct pollfd sockets[MOST_WORKERS];
    for (size_t i = 0; i < scanner->worker_count; i++) {
        const Worker *worker = &scanner->workers[i];
        sockets[i] = (struct pollfd){is_busy(worker) ? worker->channel.socket : -1, POLLIN, 0};
    }
    if (TEMP_FAILURE_RETRY(poll(sockets, scanner->worker_count, -1)) < 0) {
        return fail_errno(error, "cannot wait for the scanner");
    }

    for (size_t i = 0; i < scanner->worker_count; i++) {
        if (sockets[i].revents && hear_worker(scanner, &scanner->workers[i], error) < 0) {
            return -1;
        }
    }
    return 0;
}

static Worker *least_busy(const Scanner *scanner)
{
    Worker *best = &scanner->workers[0];
    for (size_t i = 1; i < scanner->worker_count; i++) {
        if (scanner->workers[i].queue_size < best->queue_size) {
            best = &scanner->workers[i];
        }
    }
    return best;
}

static bool wants_another_worker(const Scanner *scanner, const ScanJob *job)
{
    if (scanner->worker_count == scanner->most_workers || least_busy(scanner)->queue_size == 0) {
        return false;
    }
    bool is_first_worker_enough = scanner->job_count < SMALL_JOBS && scanner->worker_count == 1;
    return !is_first_worker_enough || lseek(job->file, 0, SEEK_END) > SMALL_FILE_SIZE;
}

int scanner_submit(Scanner *scanner, const ScanJob *job, Error *error)
{
    if (wants_another_worker(scanner, job) &&
        start_worker(scanner, &scanner->workers[scanner->worker_count++], error) < 0) {
        return -1;
    }
    size_t longest = MIN(LONGEST_QUEUE, MOST_QUEUED / scanner->most_workers);
    while (least_busy(scanner)->queue_size == longest) {
        if (hear_workers(scanner, error) < 0) {
            return -1;
        }
    }

    Worker *worker = least_busy(scanner);
    Queued *queued = &worker->queue[worker->queue_size++];
    *queued = (Queued){.tag = job->tag};
    scanner->job_count++;
    if (scan_job_encode(job, &queued->frame, error) < 0) {
        return -1;
    }
    return send_order(worker, &queued->frame, error);
}

static bool is_any_busy(const Scanner *scanner)
{
    for (size_t i = 0; i < scanner->worker_count; i++) {
        if (is_busy(&scanner->workers[i])) {
            return true;
        }
    }
    return false;
}

int scanner_wait(Scanner *scanner, Error *error)
{
    while (is_any_busy(scanner)) {
        if (hear_workers(scanner, error) < 0) {
            return -1;
        }
    }
    return 0;
}
