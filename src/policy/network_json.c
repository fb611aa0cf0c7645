#include "policy/network_json.h"

#include <string.h>

#include "base/text.h"
#include "policy/headers.h"

static void add_list(json_t *object, const char *key, const List *list)
{
    if (list->count > 0) {
        json_object_set_new(object, key, json_from_list(list));
    }
}

static void add_switch(json_t *object, const char *key, bool is_on)
{
    if (is_on) {
        json_object_set_new(object, key, json_true());
    }
}

static void add_count(json_t *object, const char *key, uint64_t count)
{
    if (count > 0) {
        json_object_set_new(object, key, json_integer((json_int_t)count));
    }
}

static void add_text(json_t *object, const char *key, const char *text)
{
    if (text) {
        json_object_set_new(object, key, json_from_text(text));
    }
}

static void add_scope(json_t *object, const Scope *scope, bool is_for_setup)
{
    add_list(object, "methods", &scope->methods);
    add_list(object, "paths", &scope->paths);
    add_list(object, "branches", &scope->branches);
    add_text(object, "during", is_for_setup ? "setup" : NULL);
}

static json_t *rule_to_json(const Rule *rule)
{
    json_t *object = json_object();
    add_text(object, "host", rule->target.text);
    add_scope(object, &rule->scope, rule->is_for_setup);
    add_switch(object, "private", rule->is_private);
    add_text(object, "via", rule->is_via_worker ? "worker" : NULL);
    add_count(object, "requests_per_minute", rule->requests_per_minute);
    add_count(object, "bytes_sent", rule->bytes_sent);
    return object;
}

static void append(json_t *object, const char *key, json_t *item)
{
    if (!json_object_get(object, key)) {
        json_object_set_new(object, key, json_array());
    }
    json_array_append_new(json_object_get(object, key), item);
}

static void add_rules(json_t *object, const char *key, const Rules *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        append(object, key, rule_to_json(&rules->items[i]));
    }
}

typedef json_t *HeaderRuleWriter(const HeaderRule *rule);

static json_t *write_header_rule(const HeaderRule *rule)
{
    json_t *fields = json_object();
    for (size_t i = 0; i < rule->fields.count; i++) {
        const char *field = rule->fields.items[i];
        AUTO_FREE char *name = text_copy_part(field, strcspn(field, "="));
        add_text(fields, name, field + strlen(name) + 1);
    }
    return json_pack("{soso}", "host", json_from_text(rule->target.text), "set", fields);
}

/* People put keys in values, so only names are shown. */
static json_t *outline_header_rule(const HeaderRule *rule)
{
    json_t *object = json_pack("{so}", "host", json_from_text(rule->target.text));
    for (size_t i = 0; i < rule->fields.count; i++) {
        const char *field = rule->fields.items[i];
        append(object, "set", json_stringn(field, strcspn(field, "=")));
    }
    AUTO_LIST List secrets = {0};
    header_rule_list_secrets(rule, &secrets);
    add_list(object, "secrets", &secrets);
    return object;
}

static void add_header_rules(json_t *object, const HeaderRules *rules, HeaderRuleWriter *write)
{
    for (size_t i = 0; i < rules->count; i++) {
        append(object, "headers", write(&rules->items[i]));
    }
}

static void add_targets(json_t *object, const char *key, const Rules *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        append(object, key, json_from_text(rules->items[i].target.text));
    }
}

static void add_client(json_t *section, const ClientRules *client, HeaderRuleWriter *write)
{
    AUTO_JSON json_t *object = json_object();
    add_targets(object, "allow", &client->allow);
    add_targets(object, "deny", &client->deny);
    add_header_rules(object, &client->headers, write);
    if (json_object_size(object) > 0) {
        json_object_set(section, "client", object);
    }
}

static void add_ports(json_t *object, const char *key, const PortPairs *pairs)
{
    for (size_t i = 0; i < pairs->count; i++) {
        const PortPair *pair = &pairs->items[i];
        append(object, key,
               pair->on_host == pair->inside ? json_integer(pair->inside)
                                             : json_sprintf("%u:%u", pair->on_host, pair->inside));
    }
}

static json_t *secret_to_json(const Secret *secret)
{
    json_t *object = json_object();
    for (size_t i = 0; i < secret->host_count; i++) {
        append(object, "hosts", json_from_text(secret->hosts[i].text));
    }
    add_scope(object, &secret->scope, secret->is_for_setup);
    add_list(object, "headers", &secret->headers);
    add_switch(object, "query", secret->in_query);
    add_switch(object, "plaintext", secret->in_plaintext);
    add_switch(object, "foreign_credentials", secret->allows_foreign);
    add_count(object, "uses", secret->uses);
    if (secret->expires > 0) {
        json_object_set_new(object, "expires", json_real((double)secret->expires / SECOND));
    }
    return object;
}

static void add_sections(const Network *network, HeaderRuleWriter *write, json_t *policy)
{
    json_t *section = json_pack("{ss}", "mode", NETWORK_MODE_NAMES[network_mode(network)]);
    add_rules(section, "allow", &network->allow);
    add_rules(section, "ask", &network->ask);
    add_rules(section, "deny", &network->deny);
    add_header_rules(section, &network->headers, write);
    add_client(section, &network->client, write);
    add_ports(section, "publish", &network->publish);
    add_ports(section, "forward", &network->forward);
    json_object_set_new(policy, "network", section);

    AUTO_JSON json_t *secrets = json_object();
    for (size_t i = 0; i < network->secret_count; i++) {
        json_object_set_new(secrets, network->secrets[i].name,
                            secret_to_json(&network->secrets[i]));
    }
    if (network->secret_count > 0) {
        json_object_set(policy, "secrets", secrets);
    }
}

void network_add_rules_to_json(const Network *network, json_t *policy)
{
    add_sections(network, write_header_rule, policy);
    if (!network->has_mode) {
        json_object_del(json_object_get(policy, "network"), "mode");
    }
}

char *secret_describe_source(const Secret *secret)
{
    static const char *const prefixes[] = {
        [SOURCE_VAULT] = "vault",
        [SOURCE_ENV] = "env:",
        [SOURCE_FILE] = "file:",
        [SOURCE_COMMAND] = "command:",
    };
    const char *prefix = prefixes[secret->source];
    return prefix ? text_format("%s%s", prefix, secret->from ? secret->from : "") : NULL;
}

void network_add_to_json(const Network *network, json_t *policy)
{
    add_sections(network, outline_header_rule, policy);

    json_t *section = json_object_get(policy, "network");
    const char *at = network->proxy ? strrchr(network->proxy, '@') : NULL;
    AUTO_FREE char *without_password = at ? text_format("http://%s", at + 1) : NULL;
    add_text(section, "proxy", at ? without_password : network->proxy);
    add_list(section, "no_proxy", &network->no_proxy);
    add_list(section, "ca", &network->authorities);

    json_t *secrets = json_object_get(policy, "secrets");
    for (size_t i = 0; i < network->secret_count; i++) {
        AUTO_FREE char *source = secret_describe_source(&network->secrets[i]);
        add_text(json_object_get(secrets, network->secrets[i].name), "from", source);
    }
}
