#include "broker/inject.h"

#include <string.h>

#include "base/text.h"
#include "policy/headers.h"
#include "secrets/value.h"

Injection injection_for(const Route *route)
{
    const Network *network = &route->broker->policy.network;
    if (!route->is_encrypted) {
        return (Injection){0};
    }
    return (Injection){
        .of_client = header_rule_for(&network->client.headers, &route->host, route->port),
        .of_policy = header_rule_for(&network->headers, &route->host, route->port),
    };
}

static char *name_of(const char *field)
{
    return text_copy_part(field, strcspn(field, "="));
}

static const char *value_of(const char *field)
{
    return field + strcspn(field, "=") + 1;
}

void injection_prepare(const Injection *injection, Head *request)
{
    for (size_t i = 0; injection->of_client && i < injection->of_client->fields.count; i++) {
        const char *field = injection->of_client->fields.items[i];
        AUTO_FREE char *name = name_of(field);
        head_set(request, name, value_of(field));
    }
    for (size_t i = 0; injection->of_policy && i < injection->of_policy->fields.count; i++) {
        AUTO_FREE char *name = name_of(injection->of_policy->fields.items[i]);
        head_remove(request, name);
    }
}

static int find_keys(const HeaderRule *rule, const char *label, const Incident *incident,
                     SecretSet *secrets)
{
    const Keyring *keyring = &incident->broker->keyring;
    AUTO_LIST List names = {0};
    if (rule) {
        header_rule_list_secrets(rule, &names);
    }
    for (size_t i = 0; i < names.count; i++) {
        const HeldKey *key = keyring_find(keyring, names.items[i]);
        if (!key) {
            return refuse(incident, label, "store that secret",
                          "its headers need %s, which is revoked or not in the vault",
                          names.items[i]);
        }
        *secrets |= secret_bit((size_t)(key - keyring->keys));
    }
    return 0;
}

/*
 * What is scrubbed shows where it matched. So a value that a client chose, such as "Bearer a",
 * would tell it from an echo how the operator's secret begins, and so on for each character.
 */
static bool has_operators_secret(const Route *route, SecretSet carried)
{
    return route->secrets || (carried & ~route->broker->keyring.of_clients);
}

int injection_find_keys(const Injection *injection, const Route *route, const Incident *incident,
                        SecretSet *secrets)
{
    SecretSet of_client = 0;
    if (find_keys(injection->of_client, "network.client.headers", incident, &of_client) < 0 ||
        find_keys(injection->of_policy, "network.headers", incident, secrets) < 0) {
        return -1;
    }
    if (of_client && has_operators_secret(route, *secrets)) {
        return refuse(incident, "network.client.headers", NULL,
                      "a client's secret cannot go to a host that gets one of the operator's");
    }
    *secrets |= of_client;
    return 0;
}

/* The host may have kept what earlier rules sent it. */
SecretSet injection_choose_scrubbed(const Route *route, SecretSet carried)
{
    const Keyring *keyring = &route->broker->keyring;
    if (!(carried & keyring->of_headers)) {
        return route->secrets;
    }
    SecretSet left_out = has_operators_secret(route, carried) ? keyring->of_clients : 0;
    return route->secrets | carried | (keyring->of_headers & ~left_out);
}

static void expand(Buffer *expanded, const Keyring *keyring, const char *text)
{
    for (;;) {
        Reference reference;
        AUTO_FREE char *name = reference_find(text, &reference);
        const HeldKey *key = name ? keyring_find(keyring, name) : NULL;
        if (!key) {
            buffer_add_text(expanded, text);
            return;
        }
        buffer_add(expanded, text, (size_t)(reference.start - text));
        buffer_add(expanded, key->value.data, key->value.size);
        text = reference.end;
    }
}

static void apply(const HeaderRule *rule, const Keyring *keyring, Head *request)
{
    for (size_t i = 0; rule && i < rule->fields.count; i++) {
        AUTO_FREE char *name = name_of(rule->fields.items[i]);
        AUTO_VALUE Buffer value = {0};
        expand(&value, keyring, value_of(rule->fields.items[i]));
        head_set(request, name, buffer_text(&value))->is_secret = true;
    }
}

void injection_apply(const Injection *injection, const Keyring *keyring, Head *request)
{
    apply(injection->of_client, keyring, request);
    apply(injection->of_policy, keyring, request);
}
