#include "kubernetes/values.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "kubernetes/settings.h"
#include "policy/host.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz0123456789"
#define ANY_CASE LOWER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { LONGEST_LABEL = 63, LONGEST_NAME = 253, LONGEST_WORD = 1024, MOST_ITEMS = 64 };

static bool is_spelt(const char *text, const char *characters, size_t longest)
{
    size_t length = strlen(text);
    return length > 0 && length <= longest && strspn(text, characters) == length &&
           isalnum((unsigned char)text[0]) && isalnum((unsigned char)text[length - 1]);
}

/* Each part between dots begins and ends with a letter or a digit. */
static bool is_subdomain(const char *text)
{
    return is_spelt(text, LOWER_CASE "-.", LONGEST_NAME) && !strstr(text, "..") &&
           !strstr(text, ".-") && !strstr(text, "-.");
}

int check_kubernetes_namespace(const char *text, Error *error)
{
    if (!is_spelt(text, LOWER_CASE "-", LONGEST_LABEL)) {
        return fail(error, "'%.100s' is not up to 63 small letters, digits and inner '-'", text);
    }
    return 0;
}

int check_kubernetes_name(const char *text, Error *error)
{
    if (!is_subdomain(text)) {
        return fail(error, "'%.100s' is not a name of small letters, digits and inner '-' or '.'",
                    text);
    }
    return 0;
}

int check_kubernetes_label_key(const char *text, Error *error)
{
    const char *slash = strchr(text, '/');
    AUTO_FREE char *prefix = slash ? text_copy_part(text, (size_t)(slash - text)) : NULL;
    if ((prefix && !is_subdomain(prefix)) ||
        !is_spelt(slash ? slash + 1 : text, ANY_CASE "-_.", LONGEST_LABEL)) {
        return fail(error, "'%.100s' is not a name such as team or example.com/team", text);
    }
    return 0;
}

/* A name without a domain is one of Kubernetes' own, and would replace the limit on memory, say. */
int check_kubernetes_resource(const char *text, Error *error)
{
    if (!strchr(text, '/') || check_kubernetes_label_key(text, error) < 0) {
        return fail(error, "'%.100s' is not a name such as example.com/gpu", text);
    }
    return 0;
}

int check_kubernetes_label_value(const char *text, Error *error)
{
    if (text[0] && !is_spelt(text, ANY_CASE "-_.", LONGEST_LABEL)) {
        return fail(error, "'%.100s' is not up to 63 letters, digits and inner '-', '_' or '.'",
                    text);
    }
    return 0;
}

/* Kubernetes minds the case of its words. */
static int choose_exactly(const char *text, const char *const *choices, Error *error)
{
    int choice = setting_choose(text, choices, error);
    if (choice >= 0 && !text_equals(text, choices[choice])) {
        return fail(error, "write '%s' as %s", text, choices[choice]);
    }
    return choice < 0 ? -1 : 0;
}

int check_kubernetes_pull_policy(const char *text, Error *error)
{
    static const char *const policies[] = {"Always", "IfNotPresent", "Never", NULL};
    return choose_exactly(text, policies, error);
}

int check_kubernetes_word(const char *text, Error *error)
{
    size_t length = 0;
    while (isgraph((unsigned char)text[length])) {
        length++;
    }
    if (length == 0 || length > LONGEST_WORD || text[length]) {
        return fail(error, "expected one word of printable ASCII");
    }
    return 0;
}

int check_kubernetes_profile_path(const char *text, Error *error)
{
    AUTO_LIST List components = list_split(text, '/');
    if (text[0] == '/' || list_contains(&components, "..")) {
        return fail(error, "expected a path below the kubelet's folder of profiles, with no '..'");
    }
    return check_kubernetes_word(text, error);
}

/* No error quotes the text, which may hold a password. */
int check_kubernetes_url(const char *text, Error *error)
{
    const char *secure = text_after(text, "https://");
    const char *rest = secure ? secure : text_after(text, "http://");
    Host host;
    uint16_t port = 0;
    if (!rest || check_kubernetes_word(text, error) < 0 || strpbrk(text, "?#@$") ||
        !authority_parse(rest, strcspn(rest, "/"), &host, &port)) {
        return fail(error, "expected a URL such as https://HOST:PORT");
    }
    if (!secure && !(host.is_address && address_is_loopback(&host.address))) {
        return fail(error, "a key would cross the network unencrypted; use https");
    }
    return 0;
}

static int require_shape(const Node *node, NodeKind kind, const Node **where, Error *error)
{
    static const char *const shapes[] = {
        [NODE_SCALAR] = "a single value",
        [NODE_SEQUENCE] = "a list, such as [one, two]",
        [NODE_MAPPING] = "names and values, such as {name: value}",
    };

    *where = node;
    if (node->kind != kind || node->is_null) {
        return fail(error, "expected %s", shapes[kind]);
    }
    if (node->count > (kind == NODE_MAPPING ? 2 * MOST_ITEMS : MOST_ITEMS)) {
        return fail(error, "more than %d entries", MOST_ITEMS);
    }
    return 0;
}

static int check_scalar(const Node *node, TextCheck *check, const Node **where, Error *error)
{
    return require_shape(node, NODE_SCALAR, where, error) < 0 ? -1 : check(node->text, error);
}

static json_t *read_list(const Node *node, NodeReader *read_item, const Node **where, Error *error)
{
    if (require_shape(node, NODE_SEQUENCE, where, error) < 0) {
        return NULL;
    }

    AUTO_JSON json_t *items = json_array();
    for (size_t i = 0; i < node->count; i++) {
        json_t *item = read_item(node->children[i], where, error);
        if (!item) {
            return NULL;
        }
        json_array_append_new(items, item);
    }
    return json_incref(items);
}

static json_t *read_name(const Node *node, const Node **where, Error *error)
{
    if (check_scalar(node, check_kubernetes_name, where, error) < 0) {
        return NULL;
    }
    return json_string(node->text);
}

json_t *read_kubernetes_names(const Node *node, const Node **where, Error *error)
{
    return read_list(node, read_name, where, error);
}

static json_t *read_pairs(const Node *node, TextCheck *check_name, const Node **where, Error *error)
{
    if (require_shape(node, NODE_MAPPING, where, error) < 0) {
        return NULL;
    }

    AUTO_JSON json_t *pairs = json_object();
    for (size_t i = 0; i < node->count; i += 2) {
        const Node *key = node->children[i];
        const Node *value = node->children[i + 1];
        if (check_scalar(key, check_name, where, error) < 0 ||
            check_scalar(value, check_kubernetes_label_value, where, error) < 0) {
            return NULL;
        }
        json_object_set_new(pairs, key->text, json_string(value->text));
    }
    return json_incref(pairs);
}

json_t *read_kubernetes_selector(const Node *node, const Node **where, Error *error)
{
    return read_pairs(node, check_kubernetes_label_key, where, error);
}

static int check_extra_label(const char *text, Error *error)
{
    if (text_after(text, OWN_LABEL_PREFIX) || text_equals(text, MANAGER_LABEL)) {
        return fail(error, "'%.100s' is reserved for the runner", text);
    }
    return check_kubernetes_label_key(text, error);
}

json_t *read_kubernetes_labels(const Node *node, const Node **where, Error *error)
{
    return read_pairs(node, check_extra_label, where, error);
}

static int check_operator(const char *text, Error *error)
{
    static const char *const operators[] = {"Equal", "Exists", NULL};
    return choose_exactly(text, operators, error);
}

static int check_effect(const char *text, Error *error)
{
    static const char *const effects[] = {"NoSchedule", "PreferNoSchedule", "NoExecute", NULL};
    return choose_exactly(text, effects, error);
}

static int check_seconds(const char *text, Error *error)
{
    uint64_t seconds = 0;
    return text_equals(text, "0") ? 0 : setting_count(text, INT32_MAX, &seconds, error);
}

static TextCheck *find_toleration_check(const char *name, Error *error)
{
    static const struct {
        const char *name;
        TextCheck *check;
    } fields[] = {
        {"key", check_kubernetes_label_key},     {"operator", check_operator},
        {"value", check_kubernetes_label_value}, {"effect", check_effect},
        {"tolerationSeconds", check_seconds},
    };

    Nearest nearest = {.word = name};
    for (size_t i = 0; i < LENGTH(fields); i++) {
        if (text_equals(fields[i].name, name)) {
            return fields[i].check;
        }
        nearest_offer(&nearest, fields[i].name);
    }
    error_set(error, "unknown key '%.100s'; the nearest valid key is '%s'", name, nearest.best);
    return NULL;
}

static bool has_word(const json_t *toleration, const char *field, const char *word)
{
    const char *text = json_string_value(json_object_get(toleration, field));
    return text_equals(text ? text : "", word);
}

/* The API server would refuse every Pod. */
static int check_toleration(const json_t *toleration, Error *error)
{
    bool takes_any_value = has_word(toleration, "operator", "Exists");
    if (!takes_any_value && has_word(toleration, "key", "")) {
        return fail(error, "one without a key needs 'operator: Exists'");
    }
    if (takes_any_value && !has_word(toleration, "value", "")) {
        return fail(error, "'operator: Exists' takes no value");
    }
    if (json_object_get(toleration, "tolerationSeconds") &&
        !has_word(toleration, "effect", "NoExecute")) {
        return fail(error, "tolerationSeconds needs 'effect: NoExecute'");
    }
    return 0;
}

static json_t *read_toleration(const Node *node, const Node **where, Error *error)
{
    if (require_shape(node, NODE_MAPPING, where, error) < 0) {
        return NULL;
    }

    AUTO_JSON json_t *toleration = json_object();
    for (size_t i = 0; i < node->count; i += 2) {
        const Node *key = node->children[i];
        const Node *value = node->children[i + 1];
        *where = key;
        TextCheck *check = find_toleration_check(key->text, error);
        if (!check || check_scalar(value, check, where, error) < 0) {
            return NULL;
        }
        json_object_set_new(toleration, key->text,
                            check == check_seconds ? json_integer(strtoll(value->text, NULL, 10))
                                                   : json_string(value->text));
    }
    *where = node;
    return check_toleration(toleration, error) < 0 ? NULL : json_incref(toleration);
}

json_t *read_kubernetes_tolerations(const Node *node, const Node **where, Error *error)
{
    return read_list(node, read_toleration, where, error);
}
