#include "broker/swap.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "http/base64.h"
#include "policy/url.h"
#include "secrets/holdings.h"
#include "secrets/value.h"

/* Servers log these, store them or send them back, and none is for a credential. */
static const char *const PUBLIC_PREFIXES[] = {
    "Accept",     "Content-",    "Host",         "Origin",     "Referer",
    "User-Agent", "X-Amz-Meta-", "X-Goog-Meta-", "X-Ms-Meta-",
};

static bool is_public(const Field *field)
{
    for (size_t i = 0; i < LENGTH(PUBLIC_PREFIXES); i++) {
        if (strncasecmp(field->name, PUBLIC_PREFIXES[i], strlen(PUBLIC_PREFIXES[i])) == 0) {
            return true;
        }
    }
    return false;
}

/* Returns the next placeholder of one of the secrets, and sets *position to whose it is. */
static const char *find_next(const Keyring *keyring, SecretSet secrets, const char *text,
                             size_t *position)
{
    for (; (text = strstr(text, PLACEHOLDER_PREFIX)); text++) {
        for (*position = 0; *position < keyring->count; ++*position) {
            if ((secrets & secret_bit(*position)) &&
                text_after(text, keyring->keys[*position].placeholder)) {
                return text;
            }
        }
    }
    return NULL;
}

SecretSet placeholders_in_text(const Keyring *keyring, SecretSet candidates, const char *text)
{
    SecretSet found = 0;
    size_t position = 0;
    for (; (text = find_next(keyring, candidates, text, &position)); text += PLACEHOLDER_LENGTH) {
        found |= secret_bit(position);
    }
    return found;
}

static bool decode_basic(const Field *field, Buffer *decoded)
{
    const char *login = value_after_scheme(field->value, "Basic");
    return login && base64_decode(decoded, login) && strlen(buffer_text(decoded)) == decoded->size;
}

SecretSet placeholders_in_field(const Keyring *keyring, SecretSet candidates, const Field *field)
{
    AUTO_BUFFER Buffer decoded = {0};
    const char *text = decode_basic(field, &decoded) ? buffer_text(&decoded) : field->value;
    SecretSet found = placeholders_in_text(keyring, candidates, text);
    return found && is_public(field) ? 0 : found;
}

static void add_swapped(Buffer *swapped, const Keyring *keyring, SecretSet secrets,
                        const char *text, bool is_query)
{
    size_t position = 0;
    for (const char *found = NULL; (found = find_next(keyring, secrets, text, &position));) {
        const Buffer *value = &keyring->keys[position].value;
        buffer_add(swapped, text, (size_t)(found - text));
        if (is_query) {
            url_encode(swapped, value->data, value->size, "");
        } else {
            buffer_add(swapped, value->data, value->size);
        }
        text = found + PLACEHOLDER_LENGTH;
    }
    buffer_add_text(swapped, text);
}

static void swap_in_field(const Keyring *keyring, SecretSet secrets, Field *field)
{
    AUTO_BUFFER Buffer decoded = {0};
    Buffer swapped = {0};
    if (decode_basic(field, &decoded)) {
        AUTO_VALUE Buffer plain = {0};
        add_swapped(&plain, keyring, secrets, buffer_text(&decoded), false);
        buffer_add_text(&swapped, "Basic ");
        base64_encode(&swapped, plain.data, plain.size);
    } else {
        add_swapped(&swapped, keyring, secrets, field->value, false);
    }
    free(field->value);
    field->value = buffer_take(&swapped);
    field->is_secret = true;
}

void swap_placeholders(const Keyring *keyring, SecretSet secrets, Head *request)
{
    for (size_t i = 0; i < request->count; i++) {
        if (placeholders_in_field(keyring, secrets, &request->fields[i])) {
            swap_in_field(keyring, secrets, &request->fields[i]);
        }
    }

    const char *query = strchr(request->target, '?');
    if (query && placeholders_in_text(keyring, secrets, query)) {
        Buffer target = {0};
        buffer_add(&target, request->target, (size_t)(query - request->target));
        add_swapped(&target, keyring, secrets, query, true);
        free(request->target);
        request->target = buffer_take(&target);
    }
}
