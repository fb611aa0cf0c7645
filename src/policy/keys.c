#include "policy/keys.h"

#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/account.h"
#include "base/buffer.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#define LEAST_MEMORY (4 * MIB)
#define LEAST_DISK MIB
#define LEAST_CPUS 0.01
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"
#define NOT_AVAILABLE "is not available in this version of Cordon"

enum {
    MOST_CPUS = 8192,
    MOST_PROCESSES = 4000000,
    MOST_FILE_RULES = 256,
    MOST_VARIABLES = 1024,
    LONGEST_VARIABLE = 131071, /* all that execve takes for one NAME=VALUE */
};

/* Returns the position of the text among the choices. */
static int choose(const char *text, const char *const *choices, Error *error)
{
    AUTO_LIST List names = {0};
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(text, choices[i]) == 0) {
            return i;
        }
        list_add(&names, choices[i]);
    }

    AUTO_FREE char *joined = list_join(&names, ", ");
    return fail(error, "'%s' is not one of %s", text, joined);
}

static int choose_the_first(const char *text, const char *const *choices, Error *error)
{
    int choice = choose(text, choices, error);
    if (choice > 0) {
        return fail(error, "'%s' " NOT_AVAILABLE "; only '%s' is", text, choices[0]);
    }
    return choice;
}

static int parse_switch(const char *text, bool *value, Error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", NULL};

    int choice = choose(text, words, error);
    if (choice < 0) {
        return fail(error, "'%s' is neither true nor false", text);
    }
    *value = choice % 2 == 1;
    return 0;
}

static int set_version(Policy *policy, const Setting *setting, Error *error)
{
    (void)policy;
    if (!text_equals(setting->text, "1")) {
        return fail(error, "this Cordon reads version 1, not '%s'", setting->text);
    }
    return 0;
}

static int set_isolation(Policy *policy, const Setting *setting, Error *error)
{
    static const char *const tiers[] = {"namespace", "landlock", "gvisor", "microvm", NULL};
    (void)policy;
    return choose_the_first(setting->text, tiers, error);
}

static int set_network_mode(Policy *policy, const Setting *setting, Error *error)
{
    static const char *const modes[] = {"disabled", "restricted", "enabled", NULL};
    (void)policy;
    return choose_the_first(setting->text, modes, error);
}

static int set_image(Policy *policy, const Setting *setting, Error *error)
{
    (void)policy;
    if (!text_equals(setting->text, "host")) {
        return fail(error, "'%s' " NOT_AVAILABLE "; only 'host' is", setting->text);
    }
    return 0;
}

static int set_audit_programs(Policy *policy, const Setting *setting, Error *error)
{
    (void)policy;
    bool is_wanted = false;
    if (parse_switch(setting->text, &is_wanted, error) < 0) {
        return -1;
    }
    return is_wanted ? fail(error, "recording every program " NOT_AVAILABLE) : 0;
}

static int set_nested(Policy *policy, const Setting *setting, Error *error)
{
    return parse_switch(setting->text, &policy->nested, error);
}

static int set_workspace(Policy *policy, const Setting *setting, Error *error)
{
    int choice = choose(setting->text, WORKSPACE_MODE_NAMES, error);
    if (choice < 0) {
        return -1;
    }
    policy->workspace = (WorkspaceMode)choice;
    return 0;
}

static char *expand_home(const char *text, Error *error)
{
    if (text_after(text, "$HOME") || text_after(text, "${HOME}")) {
        error_set(error, "'%s': variables are not expanded; write ~/ for your home", text);
        return NULL;
    }
    if (text[0] != '~') {
        return text_copy(text);
    }
    if (text[1] != '\0' && text[1] != '/') {
        error_set(error, "'%s': only your own home can be written with ~", text);
        return NULL;
    }

    AUTO_FREE char *home = account_home();
    if (!home) {
        error_set(error, "'%s' needs HOME to be set", text);
        return NULL;
    }
    return text_format("%s%s", home, text + 1);
}

static int add_file_rule(List *rules, const char *rule, Error *error)
{
    if (strlen(rule) >= PATH_MAX) {
        return fail(error, "'%.40s...' is longer than %d bytes", rule, PATH_MAX - 1);
    }
    if (list_contains(rules, rule)) {
        return 0;
    }
    if (rules->count == MOST_FILE_RULES) {
        return fail(error, "more than %d entries", MOST_FILE_RULES);
    }
    list_add(rules, rule);
    return 0;
}

static int add_path(List *paths, const Setting *setting, Error *error)
{
    AUTO_FREE char *expanded = expand_home(setting->text, error);
    if (!expanded) {
        return -1;
    }
    AUTO_FREE char *absolute = path_absolute(setting->base, expanded);
    return add_file_rule(paths, absolute, error);
}

static int add_pattern(List *patterns, const Setting *setting, Error *error)
{
    AUTO_FREE char *pattern = expand_home(setting->text, error);
    if (!pattern) {
        return -1;
    }

    AUTO_LIST List components = list_split(pattern, '/');
    if (list_contains(&components, "..") || pattern[strspn(pattern, "./")] == '\0') {
        return fail(error, "'%s' must name something inside the workspace, or start with / or ~/",
                    setting->text);
    }
    if (pattern[0] == '!') {
        return fail(error, "'%s': exceptions go under show, without the '!'", setting->text);
    }
    return add_file_rule(patterns, pattern, error);
}

static int add_read(Policy *policy, const Setting *setting, Error *error)
{
    return add_path(&policy->read, setting, error);
}

static int add_write(Policy *policy, const Setting *setting, Error *error)
{
    return add_path(&policy->write, setting, error);
}

static int add_copy(Policy *policy, const Setting *setting, Error *error)
{
    return add_path(&policy->copy, setting, error);
}

static int add_socket(Policy *policy, const Setting *setting, Error *error)
{
    return add_path(&policy->sockets, setting, error);
}

static int add_hide(Policy *policy, const Setting *setting, Error *error)
{
    return add_pattern(&policy->hide, setting, error);
}

static int add_show(Policy *policy, const Setting *setting, Error *error)
{
    return add_pattern(&policy->show, setting, error);
}

static int add_variable(Policy *policy, const Setting *setting, Error *error)
{
    const char *text = setting->text;
    size_t length = strcspn(text, "=");
    bool starts_with_digit = text[0] >= '0' && text[0] <= '9';
    if (length == 0 || starts_with_digit || strspn(text, NAME_CHARACTERS) != length) {
        return fail(error, "'%.*s' is not a variable's name: use letters, digits and _",
                    (int)length, text);
    }
    if (strlen(text) > LONGEST_VARIABLE) {
        return fail(error, "%.*s is longer than Linux allows, %d bytes with its name", (int)length,
                    text, LONGEST_VARIABLE);
    }
    if (policy->environment.count == MOST_VARIABLES) {
        return fail(error, "more than %d variables", MOST_VARIABLES);
    }
    list_add(&policy->environment, text);
    return 0;
}

static int add_passed_variable(Policy *policy, const Setting *setting, Error *error)
{
    if (strchr(setting->text, '=')) {
        return fail(error, "only names go here; values go under env.set");
    }
    return add_variable(policy, setting, error);
}

static int parse_size_from(const char *text, uint64_t least, uint64_t *size, Error *error)
{
    uint64_t value = 0;
    if (parse_size(text, &value, error) < 0) {
        return -1;
    }
    if (value < least) {
        AUTO_FREE char *shown = format_size(least);
        return fail(error, "'%s' is below the least, %s (a number without a unit is bytes)", text,
                    shown);
    }
    *size = value;
    return 0;
}

static int set_memory(Policy *policy, const Setting *setting, Error *error)
{
    return parse_size_from(setting->text, LEAST_MEMORY, &policy->limits.memory, error);
}

static int set_disk(Policy *policy, const Setting *setting, Error *error)
{
    return parse_size_from(setting->text, LEAST_DISK, &policy->limits.disk, error);
}

static int set_cpus(Policy *policy, const Setting *setting, Error *error)
{
    double cpus = 0;
    if (parse_number(setting->text, &cpus, error) < 0) {
        return -1;
    }
    if (cpus < LEAST_CPUS || cpus > MOST_CPUS) {
        return fail(error, "'%s' is not between %g and %d", setting->text, LEAST_CPUS, MOST_CPUS);
    }
    policy->limits.cpus = cpus;
    return 0;
}

static int set_processes(Policy *policy, const Setting *setting, Error *error)
{
    double count = 0;
    if (parse_number(setting->text, &count, error) < 0 || strchr(setting->text, '.') || count < 1 ||
        count > MOST_PROCESSES) {
        return fail(error, "'%s' is not a whole number from 1 to %d", setting->text,
                    MOST_PROCESSES);
    }
    policy->limits.processes = (uint64_t)count;
    return 0;
}

static int set_time(Policy *policy, const Setting *setting, Error *error)
{
    if (strcasecmp(setting->text, "none") == 0) {
        policy->limits.time = TIME_UNLIMITED;
        return 0;
    }

    Nanoseconds time = 0;
    if (parse_duration(setting->text, &time, error) < 0) {
        return -1;
    }
    if (time < MILLISECOND) {
        return fail(error, "'%s' leaves no time to run; for no limit, write 'none'", setting->text);
    }
    policy->limits.time = time;
    return 0;
}

static int set_hard(Policy *policy, const Setting *setting, Error *error)
{
    return parse_switch(setting->text, &policy->limits.hard, error);
}

const Key POLICY_KEYS[] = {
    {"version", NULL, KEY_VALUE, set_version},
    {"isolation", "isolation", KEY_VALUE, set_isolation},
    {"nested", NULL, KEY_VALUE, set_nested},
    {"image", "image", KEY_VALUE, set_image},

    {"files", NULL, KEY_SECTION, NULL},
    {"files.workspace", "workspace", KEY_VALUE, set_workspace},
    {"files.read", "read", KEY_LIST, add_read},
    {"files.write", "write", KEY_LIST, add_write},
    {"files.copy", "copy", KEY_LIST, add_copy},
    {"files.hide", "hide", KEY_LIST, add_hide},
    {"files.show", "show", KEY_LIST, add_show},
    {"files.sockets", NULL, KEY_LIST, add_socket},
    {"files.devices", NULL, KEY_PLANNED, NULL},
    {"files.volumes", "volume", KEY_PLANNED, NULL},

    {"env", NULL, KEY_SECTION, NULL},
    {"env.pass", NULL, KEY_LIST, add_passed_variable},
    {"env.set", "env", KEY_MAP, add_variable},

    {"network", NULL, KEY_SECTION, NULL},
    {"network.mode", "network", KEY_VALUE, set_network_mode},
    {"network.allow", "allow", KEY_PLANNED, NULL},
    {"network.ask", NULL, KEY_PLANNED, NULL},
    {"network.deny", NULL, KEY_PLANNED, NULL},
    {"network.publish", "publish", KEY_PLANNED, NULL},
    {"network.forward", "forward", KEY_PLANNED, NULL},

    {"limits", NULL, KEY_SECTION, NULL},
    {"limits.memory", "memory", KEY_VALUE, set_memory},
    {"limits.cpus", "cpus", KEY_VALUE, set_cpus},
    {"limits.processes", "processes", KEY_VALUE, set_processes},
    {"limits.disk", "disk", KEY_VALUE, set_disk},
    {"limits.time", "timeout", KEY_VALUE, set_time},
    {"limits.hard", NULL, KEY_VALUE, set_hard},

    {"audit", NULL, KEY_SECTION, NULL},
    {"audit.programs", NULL, KEY_VALUE, set_audit_programs},

    {"setup", NULL, KEY_PLANNED, NULL},
    {"secrets", "secret", KEY_PLANNED, NULL},
    {"gate", NULL, KEY_PLANNED, NULL},
    {"approvals", NULL, KEY_PLANNED, NULL},
    {"export", NULL, KEY_PLANNED, NULL},
    {"retention", NULL, KEY_PLANNED, NULL},
    {NULL, "name", KEY_PLANNED, NULL},
};

const size_t POLICY_KEY_COUNT = LENGTH(POLICY_KEYS);

const Key *key_named(const char *name)
{
    for (size_t i = 0; i < POLICY_KEY_COUNT; i++) {
        if (POLICY_KEYS[i].name && text_equals(POLICY_KEYS[i].name, name)) {
            return &POLICY_KEYS[i];
        }
    }
    return NULL;
}

const Key *key_for_flag(const char *flag)
{
    for (size_t i = 0; i < POLICY_KEY_COUNT; i++) {
        if (POLICY_KEYS[i].flag && text_equals(POLICY_KEYS[i].flag, flag)) {
            return &POLICY_KEYS[i];
        }
    }
    return NULL;
}

int key_set(const Key *key, Policy *policy, const Setting *setting, Error *error)
{
    if (key->shape == KEY_PLANNED) {
        return fail(error, "this " NOT_AVAILABLE);
    }
    if (!*setting->text) {
        return fail(error, "the value is empty");
    }
    return key->set(policy, setting, error);
}
