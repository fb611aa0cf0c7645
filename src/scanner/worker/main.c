/*
 * cordon-scanner
 *
 * Reads files for the `cordon` that started it: see scanner/wire.h. It is a program of its own
 * because it parses hostile bytes, and because its libraries are slow to load.
 */
#include <string.h>

#include "base/escape.h"
#include "base/process.h"
#include "scanner/worker/confine.h"
#include "scanner/worker/inspector.h"

static int answer(uint32_t type, const char *text, Error *error)
{
    AUTO_FRAME Frame frame = {.type = type};
    buffer_add_text(&frame.payload, text ? text : "");
    return channel_send(STDIN_FILENO, &frame, error);
}

static int do_job(Inspector *inspector, const ScanOrders *orders, const Frame *order, Error *error)
{
    ScanJob job;
    if (scan_job_decode(order, &job, error) < 0) {
        return -1;
    }

    AUTO_TALLY Tally tally = {.rules = &orders->rules};
    AUTO_FREE char *media_type = inspector_examine(inspector, &job, &tally);
    for (size_t i = 0; i < tally.count; i++) {
        AUTO_FRAME Frame frame = {.type = SCAN_SIGHTING};
        sighting_encode(&tally.items[i].sighting, &frame.payload);
        if (channel_send(STDIN_FILENO, &frame, error) < 0) {
            return -1;
        }
    }
    return answer(SCAN_FINISHED, media_type, error);
}

static int do_jobs(Channel *channel, Inspector *inspector, const ScanOrders *orders, Error *error)
{
    for (;;) {
        AUTO_FRAME Frame order = {0};
        ChannelEvent event = channel_await(channel, &order, error);
        if (event != CHANNEL_FRAME) {
            return event == CHANNEL_CLOSED ? 0 : -1;
        }
        if (do_job(inspector, orders, &order, error) < 0) {
            return -1;
        }
    }
}

static int serve(Error *error)
{
    CLEANUP(channel_done) Channel channel = {STDIN_FILENO, .largest_payload = SCAN_LARGEST_ORDER};
    CLEANUP(scan_orders_done) ScanOrders orders = {0};
    AUTO_FRAME Frame setup = {0};
    if (channel_await(&channel, &setup, error) != CHANNEL_FRAME ||
        scan_setup_decode(&setup, &orders, error) < 0) {
        return fail(error, "cordon-scanner works only for the cordon that started it");
    }

    Error refusal;
    AUTO_INSPECTOR Inspector *inspector = inspector_new(&orders, &refusal);
    if (!inspector || confine_scanner(&refusal) < 0) {
        return answer(SCAN_READY, refusal.message, error);
    }
    return answer(SCAN_READY, NULL, error) < 0 ? -1 : do_jobs(&channel, inspector, &orders, error);
}

int main(void)
{
    ignore_write_signals();

    Error error;
    if (serve(&error) < 0) {
        notice("%s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
