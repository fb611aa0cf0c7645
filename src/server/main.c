/*
 * The program behind `cordon serve`.
 *
 *   listener -+- a process for each connection -+- wardens, one for each sandbox
 *             |                                 +- tenders, one for each command
 *             +- timekeeper --- a worker for each chore
 *
 * Wardens and tenders are detached, and all else that counts is in the databases. So the rest can
 * be killed at any moment, and a new server carries on.
 */
#include <stdio.h>

#include "base/escape.h"
#include "base/process.h"
#include "base/text.h"
#include "leases/terms.h"
#include "oversight/counters.h"
#include "server/brokers.h"
#include "server/listener.h"
#include "server/router.h"
#include "tenants/keys.h"
#include "tenants/tenants.h"
#include "uplink/inlet.h"
#include "web/throttle.h"

#define FIRST_TENANT "default"

enum { EXIT_WRONG_OPTIONS = 2 };

static char *make_key(State *top, const Caller *caller, const char *role, Error *error)
{
    AUTO_LIST List roles = {0};
    AUTO_ENTRY ApiKey key = {0};
    list_add(&roles, role);
    return key_create(top, &(KeyOrder){FIRST_TENANT, &roles, .expires = KEY_USUAL_LIFE}, caller,
                      &key, error);
}

static int make_first_tenant(State *top, Error *error)
{
    AUTO_ENTRY Tenant tenant = {0};
    AUTO_FREE char *identity = text_format("uid:%u", getuid());
    Caller caller = {.identity = identity};
    if (tenant_load_or_make(top, FIRST_TENANT, &tenant, error) < 0 ||
        tenant_save(top, &tenant, &caller, error) < 0) {
        return -1;
    }
    AUTO_FREE char *for_agents = make_key(top, &caller, "run", error);
    AUTO_FREE char *for_people = for_agents ? make_key(top, &caller, "admin", error) : NULL;
    if (!for_people) {
        return -1;
    }
    notice("made the tenant " FIRST_TENANT " and two keys, which are shown only now");
    notice("the console's key is %s; keep it from agents", for_people);
    printf("export E2B_API_KEY=%s\n", for_agents);
    return 0;
}

/* One tenant on the host's kernel is a danger to all the others, whatever their own tiers. */
static void warn_of_kernel(const State *top, const Entries *tenants)
{
    AUTO_LIST List sharing = {0};
    for (size_t i = 0; tenants->count > 1 && i < tenants->count; i++) {
        if (terms_share_kernel(top, &tenants->items[i])) {
            list_add(&sharing, tenants->items[i].name);
        }
    }
    if (sharing.count > 0) {
        AUTO_FREE char *names = list_join(&sharing, ", ");
        notice("warning: %zu tenants share this machine's kernel, and a hole in it would let these "
               "reach the others: %.200s; for the stronger tiers, see docs/isolation.md",
               tenants->count, names);
    }
}

static void warn_of_plain_text(const ServerOptions *options)
{
    if (!options->tls && !address_is_loopback(&options->host.address)) {
        notice("warning: keys and files will cross the network unencrypted; see --tls-cert");
    }
}

/* The variables go to standard output, so that a shell can take them in. */
static int announce(const ServerOptions *options, State *top, Error *error)
{
    static const char *const variables[] = {"E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"};
    const Settings *settings = &options->settings;
    AUTO_ENTRIES Entries tenants = {0};
    if (entries_list(top, KIND_TENANT, NULL, &tenants, error) < 0) {
        return -1;
    }
    warn_of_kernel(top, &tenants);
    warn_of_plain_text(options);
    notice("serving on %s, with the console at %s/console", settings->url, settings->url);
    if (tenants.count > 0 || !options->makes_first_keys) {
        notice("clients also need E2B_API_KEY, from: cordon key create TENANT");
    } else if (make_first_tenant(top, error) < 0) {
        return -1;
    }
    for (size_t i = 0; i < LENGTH(variables); i++) {
        AUTO_FREE char *word = escape_word(settings->url);
        printf("export %s=%s\n", variables[i], word);
    }
    printf("export E2B_DOMAIN=%s\n", settings->domain);
    fflush(stdout);
    return 0;
}

static int serve(ServerOptions *options, Error *error)
{
    AUTO_STATE State top = {0};
    AUTO_CLOSE int socket = listener_open(options, error);
    if (socket < 0 || state_open(&top, error) < 0 || throttle_init(error) < 0 ||
        counters_init(error) < 0 || brokers_choose(&top, options->broker, error) < 0) {
        return -1;
    }
    inlets_sweep(&top);
    if (chdir("/") < 0) {
        return fail_errno(error, "cannot leave the current directory");
    }
    return announce(options, &top, error) < 0 ? -1 : listener_run(options, &top, socket, error);
}

int main(int count, char **words)
{
    ignore_write_signals();

    CLEANUP(server_options_done) ServerOptions options = {.route = router_serve};
    Error error;
    if (server_options_read(&options, count == 2 ? words[1] : NULL, &error) < 0) {
        notice("%s", error.message);
        return EXIT_WRONG_OPTIONS;
    }
    if (serve(&options, &error) < 0) {
        notice("%s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
