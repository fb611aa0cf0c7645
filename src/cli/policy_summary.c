#include "cli/policy_summary.h"

#include <stdio.h>
#include <string.h>

#include "base/escape.h"
#include "base/text.h"
#include "base/units.h"

static void print_line(const char *key, const char *value)
{
    AUTO_FREE char *shown = escape_text(value);
    printf("  %-17s %s\n", key, shown);
}

/* Takes over `value`. */
static void print_limit(const char *key, char *value)
{
    if (value) {
        print_line(key, value);
        free(value);
    }
}

static void print_list(const char *key, const List *values, bool are_paths)
{
    for (size_t i = 0; i < values->count; i++) {
        print_line(key, values->items[i]);
        if (are_paths && access(values->items[i], F_OK) < 0) {
            notice("%s %s: %s; a run on this machine would be refused", key, values->items[i],
                   strerror(errno));
        }
    }
}

static void print_limits(const Limits *limits)
{
    print_limit("limits.memory", limits->memory ? format_size(limits->memory) : NULL);
    print_limit("limits.cpus", limits->cpus > 0 ? text_format("%g", limits->cpus) : NULL);
    print_limit("limits.processes", limits->processes
                                        ? text_format("%llu", (unsigned long long)limits->processes)
                                        : NULL);
    print_limit("limits.disk", limits->disk ? format_size(limits->disk) : NULL);
    print_limit("limits.time", limits->time > 0 ? format_duration(limits->time) : NULL);
    print_limit("limits.time", limits->time == TIME_UNLIMITED ? text_copy("none") : NULL);
    print_limit("limits.hard", limits->hard ? text_copy("true") : NULL);
}

void policy_print_summary(const Policy *policy)
{
    print_line("files.workspace", WORKSPACE_MODE_NAMES[policy->workspace]);
    print_list("files.read", &policy->read, true);
    print_list("files.write", &policy->write, true);
    print_list("files.copy", &policy->copy, true);
    print_list("files.sockets", &policy->sockets, true);
    print_list("files.hide", &policy->hide, false);
    print_list("files.show", &policy->show, false);

    for (size_t i = 0; i < policy->environment.count; i++) {
        const char *entry = policy->environment.items[i];
        AUTO_FREE char *name = text_copy_part(entry, strcspn(entry, "="));
        print_line(strchr(entry, '=') ? "env.set" : "env.pass", name);
    }
    print_line("network.mode", "disabled");
    if (policy->nested) {
        print_line("nested", "true");
    }
    print_limits(&policy->limits);
}
