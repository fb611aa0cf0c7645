#include "http/head.h"

#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

void head_done(Head *head)
{
    for (size_t i = 0; i < head->count; i++) {
        free(head->fields[i].name);
        free(head->fields[i].value);
    }
    free(head->fields);
    free(head->method);
    free(head->target);
    free(head->authority);
    free(head->reason);
    *head = (Head){0};
}

bool head_receive(Head *head, const char *name, size_t name_length, const char *value,
                  size_t value_length)
{
    head->size += name_length + value_length;
    if (head->count >= HEAD_MOST_FIELDS || head->size > HEAD_LARGEST) {
        return false;
    }
    Field field = {.name = text_copy_part(name, name_length),
                   .value = text_copy_part(value, value_length)};
    APPEND(head->fields, head->count, field);
    return true;
}

bool field_is(const Field *field, const char *name)
{
    enum { CASE_BIT = 0x20 };
    return (field->name[0] | CASE_BIT) == (name[0] | CASE_BIT) &&
           strcasecmp(field->name, name) == 0;
}

const char *head_find(const Head *head, const char *name)
{
    for (size_t i = 0; i < head->count; i++) {
        if (field_is(&head->fields[i], name)) {
            return head->fields[i].value;
        }
    }
    return NULL;
}

size_t head_count(const Head *head, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < head->count; i++) {
        count += field_is(&head->fields[i], name) ? 1 : 0;
    }
    return count;
}

Field *head_set(Head *head, const char *name, const char *value)
{
    Field field = {.name = text_copy(name), .value = text_copy(value)};
    head_remove(head, name);
    APPEND(head->fields, head->count, field);
    return &head->fields[head->count - 1];
}

void head_remove(Head *head, const char *name)
{
    size_t kept = 0;
    for (size_t i = 0; i < head->count; i++) {
        if (field_is(&head->fields[i], name)) {
            free(head->fields[i].name);
            free(head->fields[i].value);
        } else {
            head->fields[kept++] = head->fields[i];
        }
    }
    head->count = kept;
}

static bool has_token(const char *list, const char *token)
{
    while (*list) {
        list += strspn(list, ", \t");
        size_t length = strcspn(list, ", \t");
        if (length == strlen(token) && strncasecmp(list, token, length) == 0) {
            return true;
        }
        list += length;
    }
    return false;
}

bool head_has_token(const Head *head, const char *name, const char *token)
{
    for (size_t i = 0; i < head->count; i++) {
        if (field_is(&head->fields[i], name) && has_token(head->fields[i].value, token)) {
            return true;
        }
    }
    return false;
}

bool head_expects_continue(const Head *head)
{
    return !head->is_old && head_has_token(head, "Expect", "100-continue");
}

static const char *after_word(const char *value, const char *word)
{
    size_t length = strlen(word);
    return value && strncasecmp(value, word, length) == 0 ? value + length : NULL;
}

bool head_has_type(const Head *head, const char *type)
{
    const char *rest = after_word(head_find(head, "Content-Type"), type);
    return rest && strspn(rest, " \t") == strcspn(rest, ";");
}

const char *value_after_scheme(const char *value, const char *scheme)
{
    const char *rest = after_word(value, scheme);
    return rest && *rest == ' ' ? rest + strspn(rest, " ") : NULL;
}
