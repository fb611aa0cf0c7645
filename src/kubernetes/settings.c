#include "kubernetes/settings.h"

#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "fleet/vacancies.h"
#include "kubernetes/values.h"

#define FORMAT "1"
#define LEAST_SIZE MIB
#define LEAST_DURATION (100 * MILLISECOND)
#define LONGEST_DURATION (365 * DAY)
#define LEAST_CPUS 0.001

enum { MOST_PODS = 5000, MOST_CPUS = 4096 };

typedef enum {
    FIELD_SECTION,
    FIELD_VERSION,
    FIELD_TEXT,
    FIELD_PATH,
    FIELD_OBJECT,
    FIELD_SWITCH,
    FIELD_TIER,
    FIELD_COUNT,
    FIELD_CPUS,
    FIELD_SIZE,
    FIELD_DURATION,
} FieldKind;

typedef struct {
    const char *name; /* dotted */
    FieldKind kind;
    size_t offset;
    TextCheck *check; /* of a FIELD_TEXT */
    NodeReader *read; /* of a FIELD_OBJECT */
} Field;

#define AT(member) .offset = offsetof(KubernetesSettings, member)

static const Field FIELDS[] = {
    {"version", FIELD_VERSION, .offset = 0},
    {"namespace", FIELD_TEXT, AT(namespace), .check = check_kubernetes_namespace},
    {"image", FIELD_TEXT, AT(image), .check = check_kubernetes_word},
    {"image_pull_policy", FIELD_TEXT, AT(image_pull_policy), .check = check_kubernetes_pull_policy},
    {"image_pull_secrets", FIELD_OBJECT, AT(image_pull_secrets), .read = read_kubernetes_names},
    {"server", FIELD_TEXT, AT(server), .check = check_kubernetes_url},
    {"server_ca", FIELD_PATH, AT(server_ca)},
    {"owner", FIELD_TEXT, AT(owner), .check = check_kubernetes_name},
    {"isolation", FIELD_TIER, AT(isolation)},
    {"isolation_is_default", FIELD_SWITCH, AT(isolation_is_default)},
    {"seccomp_profile", FIELD_TEXT, AT(seccomp_profile), .check = check_kubernetes_profile_path},
    {"runtime_class", FIELD_TEXT, AT(runtime_class), .check = check_kubernetes_name},
    {"node_selector", FIELD_OBJECT, AT(node_selector), .read = read_kubernetes_selector},
    {"tolerations", FIELD_OBJECT, AT(tolerations), .read = read_kubernetes_tolerations},
    {"labels", FIELD_OBJECT, AT(labels), .read = read_kubernetes_labels},
    {"gpus", FIELD_COUNT, AT(gpus)},
    {"gpu_resource", FIELD_TEXT, AT(gpu_resource), .check = check_kubernetes_resource},
    {"worker_memory", FIELD_SIZE, AT(worker_memory)},
    {"default_cpus", FIELD_CPUS, AT(default_cpus)},
    {"longest_life", FIELD_DURATION, AT(longest_life)},
    {"most_pods", FIELD_COUNT, AT(most_pods)},
    {"pool", FIELD_SECTION, .offset = 0},
    {"pool.size", FIELD_COUNT, AT(pool_size)},
    {"pool.memory", FIELD_SIZE, AT(pool.memory)},
    {"pool.disk", FIELD_SIZE, AT(pool.disk)},
    {"pool.cpus", FIELD_CPUS, AT(pool.cpus)},
    {"pool.gpu", FIELD_SWITCH, AT(pool.has_gpu)},
    {"pool.longest_wait", FIELD_DURATION, AT(longest_wait)},
    {"api", FIELD_SECTION, .offset = 0},
    {"api.url", FIELD_TEXT, AT(api.url), .check = check_kubernetes_url},
    {"api.ca", FIELD_PATH, AT(api.ca)},
    {"api.token_file", FIELD_PATH, AT(api.token_file)},
    {"api.timeout", FIELD_DURATION, AT(api.timeout)},
};

/* The pool's size is that of a served sandbox whose policy sets no limits. */
static const KubernetesSettings DEFAULTS = {
    .image_pull_policy = "IfNotPresent",
    .isolation = ISOLATION_LANDLOCK,
    .gpu_resource = "nvidia.com/gpu",
    .worker_memory = 64 * MIB,
    .default_cpus = 0.25,
    .longest_life = DAY,
    .most_pods = 100,
    .pool = {.memory = 2 * GIB, .disk = 10 * GIB},
    .longest_wait = HOUR,
    .api = {.timeout = 30 * SECOND},
};

typedef struct {
    KubernetesSettings *settings;
    const char *base;
    const Node *where; /* what an error is about */
    Error *error;
} SettingsReader;

bool pod_size_equals(const PodSize *left, const PodSize *right)
{
    return left->tier == right->tier && left->memory == right->memory &&
           left->disk == right->disk && left->has_gpu == right->has_gpu &&
           cpus_are_alike(left->cpus, right->cpus);
}

void kubernetes_settings_done(KubernetesSettings *settings)
{
    json_decref(settings->document);
    *settings = (KubernetesSettings){0};
}

static int take_tier(const char *text, IsolationKind *tier, Error *error)
{
    int choice = setting_choose(text, ISOLATION_NAMES, error);
    if (choice != ISOLATION_LANDLOCK && choice != ISOLATION_NAMESPACE) {
        return fail(error,
                    "'%.100s' is neither landlock nor namespace; for gVisor or a microVM around "
                    "the Pod, set runtime_class",
                    text);
    }
    *tier = (IsolationKind)choice;
    return 0;
}

static int take_cpus(const char *text, double *cpus, Error *error)
{
    if (parse_number(text, cpus, error) < 0) {
        return -1;
    }
    if (*cpus < LEAST_CPUS || *cpus > MOST_CPUS) {
        return fail(error, "'%s' is not from %g to %d", text, LEAST_CPUS, MOST_CPUS);
    }
    return 0;
}

static int take_duration(const char *text, Nanoseconds *duration, Error *error)
{
    if (parse_duration(text, duration, error) < 0) {
        return -1;
    }
    if (*duration < LEAST_DURATION || *duration > LONGEST_DURATION) {
        return fail(error, "'%s' is not from 100ms to 365d", text);
    }
    return 0;
}

/* `text` lasts as long as the settings. */
static int take_scalar(const Field *field, const char *text, void *place, Error *error)
{
    switch (field->kind) {
    case FIELD_VERSION:
        return text_equals(text, FORMAT) ? 0 : fail(error, "this Cordon reads version " FORMAT);
    case FIELD_SWITCH:
        return setting_switch(text, place, error);
    case FIELD_TIER:
        return take_tier(text, place, error);
    case FIELD_COUNT:
        *(uint64_t *)place = 0;
        return text_equals(text, "0") ? 0 : setting_count(text, MOST_PODS, place, error);
    case FIELD_CPUS:
        return take_cpus(text, place, error);
    case FIELD_SIZE:
        return setting_size(text, LEAST_SIZE, place, error);
    case FIELD_DURATION:
        return take_duration(text, place, error);
    default:
        *(const char **)place = text;
        return field->check ? field->check(text, error) : 0;
    }
}

static json_t *read_scalar(const SettingsReader *reader, const Field *field, const Node *node)
{
    if (node->kind != NODE_SCALAR) {
        error_set(reader->error, "expected a single value");
        return NULL;
    }
    if (field->kind != FIELD_PATH) {
        return json_from_text(node->text);
    }
    Setting setting = {.text = node->text, .base = reader->base};
    AUTO_FREE char *path = setting_path(&setting, reader->error);
    return path ? json_from_text(path) : NULL;
}

/* Returns what is to be stored. */
static json_t *take_value(SettingsReader *reader, const Field *field, const Node *node)
{
    void *place = (char *)reader->settings + field->offset;
    if (field->kind == FIELD_OBJECT) {
        *(json_t **)place = field->read(node, &reader->where, reader->error);
        return *(json_t **)place;
    }

    AUTO_JSON json_t *value = read_scalar(reader, field, node);
    if (!value || take_scalar(field, json_string_value(value), place, reader->error) < 0) {
        return NULL;
    }
    return json_incref(value);
}

static const Field *find_field(const char *prefix, const char *name, Error *error)
{
    if (strchr(name, '.')) {
        error_set(error, "write '%.100s' as a key inside its section", name);
        return NULL;
    }

    AUTO_FREE char *dotted = text_format("%s%.100s", prefix, name);
    Nearest nearest = {.word = dotted};
    for (size_t i = 0; i < LENGTH(FIELDS); i++) {
        if (text_equals(FIELDS[i].name, dotted)) {
            return &FIELDS[i];
        }
        nearest_offer(&nearest, FIELDS[i].name);
    }
    error_set(error, "unknown key '%s'; the nearest valid key is '%s'", dotted, nearest.best);
    return NULL;
}

static int read_section(SettingsReader *reader, const char *prefix, const Node *node,
                        json_t *stored);

static int read_field(SettingsReader *reader, const Field *field, const Node *node, json_t **value)
{
    reader->where = node;
    if (field->kind == FIELD_SECTION) {
        AUTO_FREE char *prefix = text_format("%s.", field->name);
        *value = json_object();
        return read_section(reader, prefix, node, *value);
    }
    *value = take_value(reader, field, node);
    return *value ? 0 : fail_within(reader->error, "%s", field->name);
}

static int read_section(SettingsReader *reader, const char *prefix, const Node *node,
                        json_t *stored)
{
    if (node->kind != NODE_MAPPING) {
        return fail(reader->error, "expected 'key: value' lines, with a space after each colon");
    }

    for (size_t i = 0; i < node->count; i += 2) {
        const Node *name = node->children[i];
        reader->where = name;
        const Field *field = find_field(prefix, name->text, reader->error);
        if (!field) {
            return -1;
        }
        if (node->children[i + 1]->is_null) {
            continue;
        }

        AUTO_JSON json_t *value = NULL;
        if (read_field(reader, field, node->children[i + 1], &value) < 0) {
            return -1;
        }
        json_object_set(stored, name->text, value);
    }
    return 0;
}

static int check_together(const KubernetesSettings *settings, Error *error)
{
    if (!settings->namespace || !settings->image || !settings->server) {
        return fail(error, "namespace, image and server are all needed");
    }
    if (settings->pool_size > settings->most_pods) {
        return fail(error, "pool.size is more than most_pods");
    }
    if (settings->pool.has_gpu && settings->gpus == 0) {
        return fail(error, "pool.gpu needs gpus");
    }
    if (settings->seccomp_profile && settings->isolation != ISOLATION_NAMESPACE) {
        return fail(error, "seccomp_profile has no effect without 'isolation: namespace'");
    }
    if (settings->server_ca && !text_after(settings->server, "https:")) {
        return fail(error, "server_ca has no effect without https");
    }
    if (settings->api.url && !settings->api.token_file) {
        return fail(error, "api.url needs api.token_file");
    }
    return 0;
}

int kubernetes_settings_parse(KubernetesSettings *settings, const char *path, const Buffer *text,
                              Error *error)
{
    AUTO_DOCUMENT Document document = {0};
    if (document_parse(&document, path, buffer_text(text), text->size, error) < 0) {
        return -1;
    }

    AUTO_FREE char *absolute = path[0] == '/' ? text_copy(path) : from_current_directory(path);
    AUTO_FREE char *base = absolute ? path_parent(absolute) : NULL;
    if (!base) {
        return fail_errno(error, "cannot find the current directory");
    }

    *settings = DEFAULTS;
    settings->document = json_pack("{s:s}", "version", FORMAT);
    SettingsReader reader = {settings, base, document.root, error};
    if (document.root && read_section(&reader, "", document.root, settings->document) < 0) {
        return fail_within(error, "%s:%zu:%zu", path, reader.where->line, reader.where->column);
    }
    settings->pool.tier = settings->isolation;
    return check_together(settings, error) < 0 ? fail_within(error, "%s", path) : 0;
}

int kubernetes_settings_read(KubernetesSettings *settings, const char *path, Error *error)
{
    AUTO_BUFFER Buffer text = {0};
    AUTO_CLOSE int file = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || read_all(file, DOCUMENT_LARGEST, &text) < 0) {
        return fail_errno(error, "cannot read %s", path);
    }
    return kubernetes_settings_parse(settings, path, &text, error);
}

int kubernetes_settings_restore(KubernetesSettings *settings, const json_t *document, Error *error)
{
    AUTO_FREE char *line = json_dumps(document, JSON_COMPACT);
    AUTO_BUFFER Buffer text = {0};
    buffer_add_text(&text, line ? line : "");
    return kubernetes_settings_parse(settings, "/kubernetes", &text, error);
}

Digest kubernetes_settings_edition(const KubernetesSettings *settings)
{
    static const char *const others[] = {"pool", "most_pods", "api", "isolation_is_default"};

    AUTO_JSON json_t *shaping = json_copy(settings->document);
    for (size_t i = 0; i < LENGTH(others); i++) {
        json_object_del(shaping, others[i]);
    }
    json_object_set_new(shaping, "longest_wait", json_integer(settings->longest_wait));
    AUTO_FREE char *text = json_dumps(shaping, JSON_COMPACT | JSON_SORT_KEYS);
    return digest_of(text, strlen(text));
}
