#include "web/protojson.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "http/base64.h"
#include "leases/status.h"

enum { BASE64_GROUP_SIZE = 4 };

/* Returns -1 if it is none. Quotes hold a number as JSON writes it, with no space around it. */
static int64_t read_uint32(const json_t *field)
{
    const char *text = json_string_value(field);
    bool is_quoted = text && text[strspn(text, "0123456789+-.eE")] == '\0';
    AUTO_JSON json_t *unquoted = is_quoted ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
    const json_t *number = text ? unquoted : field;
    double value = json_number_value(number);
    if (!json_is_number(number) || value < 0 || value > UINT32_MAX) {
        return -1;
    }
    int64_t whole = (int64_t)value;
    return value > (double)whole ? -1 : whole;
}

/* includeEntry is include_entry there. */
static char *name_in_proto(const char *name)
{
    AUTO_BUFFER Buffer spelled = {0};
    for (const char *next = name; *next; next++) {
        if (isupper((unsigned char)*next)) {
            buffer_add_char(&spelled, '_');
        }
        buffer_add_char(&spelled, (char)tolower((unsigned char)*next));
    }
    return text_copy(buffer_text(&spelled));
}

/* Two names for one field are refused, as a key that is repeated is. */
static int settle_name(json_t *message, const char *name, Error *error)
{
    AUTO_FREE char *other = name_in_proto(name);
    json_t *field = json_object_get(message, other);
    if (!field || text_equals(other, name)) {
        return 0;
    }
    if (json_object_get(message, name)) {
        return reject(error, STATUS_BAD_REQUEST, "%s and %s are one field; give it once", name,
                      other);
    }
    json_object_set(message, name, field);
    json_object_del(message, other);
    return 0;
}

static int settle_count(json_t *message, const char *name, Error *error)
{
    const json_t *field = json_object_get(message, name);
    if (!field || json_is_null(field)) {
        return 0;
    }
    int64_t count = read_uint32(field);
    if (count < 0) {
        return reject(error, STATUS_BAD_REQUEST, "%s must be a whole number from 0 to %u", name,
                      UINT32_MAX);
    }
    json_object_set_new(message, name, json_integer(MIN(count, INT32_MAX)));
    return 0;
}

int protojson_check(json_t *message, const FieldRule *rules, Error *error)
{
    for (const FieldRule *rule = rules; rule->name; rule++) {
        if (settle_name(message, rule->name, error) < 0 ||
            (rule->shape == SHAPE_COUNT && settle_count(message, rule->name, error) < 0)) {
            return -1;
        }
    }
    return fields_check(message, rules, error);
}

int protojson_check_choice(json_t *message, const FieldRule rules[2], Error *error)
{
    if (protojson_check(message, (const FieldRule[]){rules[0], rules[1], {0}}, error) < 0) {
        return -1;
    }
    if (json_object_get(message, rules[0].name) && json_object_get(message, rules[1].name)) {
        return reject(error, STATUS_BAD_REQUEST, "give %s or %s, and not both", rules[0].name,
                      rules[1].name);
    }
    return 0;
}

bool protojson_read_bytes(const json_t *message, const char *name, Buffer *bytes)
{
    const char *text = field_text(message, name);
    AUTO_BUFFER Buffer usual = {0};
    buffer_add_text(&usual, text ? text : "");
    for (size_t i = 0; i < usual.size; i++) {
        if (usual.data[i] == '-' || usual.data[i] == '_') {
            usual.data[i] = usual.data[i] == '-' ? '+' : '/';
        }
    }
    bool has_padding = strchr(buffer_text(&usual), '=') != NULL;
    while (!has_padding && usual.size % BASE64_GROUP_SIZE != 0) {
        buffer_add_char(&usual, '=');
    }
    return text && base64_decode(bytes, buffer_text(&usual));
}

bool protojson_is_enum(const json_t *field, const char *name, uint32_t number)
{
    const char *text = json_string_value(field);
    return (text && text_equals(text, name)) || read_uint32(field) == number;
}
