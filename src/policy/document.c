#include "policy/document.h"

#include <string.h>
#include <sys/param.h>
#include <yaml.h>

#include "base/list.h"
#include "base/memory.h"
#include "base/text.h"

#define STAR_HINT                                                                                  \
    "YAML reads an unquoted * as an alias; put the value in quotes, as in \"*.example.com\""
#define NO_BREAK_SPACE "\xc2\xa0"
#define NO_BREAK_HINT "a no-break space, which YAML does not read as a space; type a plain one"
#define TAG_PROBLEM "a policy cannot have %%TAG directives"

enum { BUILT_IN_TAG_DIRECTIVES = 2 };

typedef struct {
    yaml_parser_t yaml;
    Document *document;
    const char *name;
    const char *text;
    size_t size;
    size_t offset; /* how much libyaml has been given */
    Error *error;

    List anchor_names;
    Node *anchored[DOCUMENT_MOST_ALIASES];
    size_t alias_count;
} Parser;

static int locate(const Parser *parser, yaml_mark_t mark)
{
    return fail_within(parser->error, "%s:%zu:%zu", parser->name, mark.line + 1, mark.column + 1);
}

static bool has_tag_directives(const yaml_parser_t *yaml)
{
    return yaml->tag_directives.top - yaml->tag_directives.start > BUILT_IN_TAG_DIRECTIVES;
}

/* libyaml takes quadratic time over tag directives before any event; only its reader can stop it.
 */
static int supply_input(void *context, unsigned char *room, size_t room_size, size_t *size)
{
    Parser *parser = context;
    *size = MIN(room_size, parser->size - parser->offset);
    memcpy(room, parser->text + parser->offset, *size);
    parser->offset += *size;
    return !has_tag_directives(&parser->yaml);
}

/* For faults in the encoding, libyaml gives only a byte offset. */
static yaml_mark_t mark_at_offset(const Parser *parser, size_t offset)
{
    yaml_mark_t mark = {0};
    for (size_t i = 0; i < offset && i < parser->size; i++) {
        bool is_newline = parser->text[i] == '\n';
        mark.line += is_newline ? 1 : 0;
        mark.column = is_newline ? 0 : mark.column + 1;
    }
    return mark;
}

static int explain_syntax_error(const Parser *parser)
{
    const yaml_parser_t *yaml = &parser->yaml;
    const char *problem = yaml->problem ? yaml->problem : "not valid YAML";

    if (has_tag_directives(yaml)) {
        error_set(parser->error, TAG_PROBLEM);
        return locate(parser, yaml->mark);
    }
    if (yaml->error == YAML_READER_ERROR) {
        error_set(parser->error, "%s; save the file as UTF-8 text", problem);
        return locate(parser, mark_at_offset(parser, yaml->problem_offset));
    }
    if (yaml->context && strstr(yaml->context, "alias")) {
        error_set(parser->error, STAR_HINT);
        return locate(parser, yaml->context_mark);
    }

    int next = yaml->buffer.pointer ? *yaml->buffer.pointer : 0;
    const char *odd = memmem(parser->text, parser->size, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE));
    error_set(parser->error, "%s", problem);
    if (next == '\t') {
        error_advise(parser->error, "YAML is indented with spaces, not tabs");
    } else if (next == '`') {
        error_advise(parser->error, "remove the backticks of Markdown, or quote the value");
    } else if (odd) {
        error_advise(parser->error, "line %zu has " NO_BREAK_HINT,
                     mark_at_offset(parser, (size_t)(odd - parser->text)).line + 1);
    } else if (yaml->context) {
        error_advise(parser->error, "this was %s from line %zu", yaml->context,
                     yaml->context_mark.line + 1);
    }
    return locate(parser, yaml->problem_mark);
}

static int next_event(Parser *parser, yaml_event_t *event)
{
    return yaml_parser_parse(&parser->yaml, event) ? 0 : explain_syntax_error(parser);
}

static Node *refuse(const Parser *parser, const yaml_event_t *event)
{
    locate(parser, event->start_mark);
    return NULL;
}

static Node *new_node(Parser *parser, NodeKind kind, const yaml_event_t *event)
{
    Node *node = allocate(sizeof *node);
    node->kind = kind;
    node->line = event->start_mark.line + 1;
    node->column = event->start_mark.column + 1;
    node->weight = 1;
    APPEND(parser->document->nodes, parser->document->count, node);
    return node;
}

/* A node is anchored only once it is complete, so no alias can make a cycle. */
static Node *finish_node(Parser *parser, Node *node, const yaml_event_t *event,
                         const yaml_char_t *anchor, const yaml_char_t *tag)
{
    if (tag) {
        error_set(parser->error, "YAML reads an unquoted ! as a tag; put the value in quotes");
        return refuse(parser, event);
    }
    if (anchor) {
        if (parser->anchor_names.count == DOCUMENT_MOST_ALIASES) {
            error_set(parser->error, "more than %d anchors", DOCUMENT_MOST_ALIASES);
            return refuse(parser, event);
        }
        parser->anchored[parser->anchor_names.count] = node;
        list_add(&parser->anchor_names, (const char *)anchor);
    }
    return node;
}

static Node *read_alias(Parser *parser, const yaml_event_t *event)
{
    if (++parser->alias_count > DOCUMENT_MOST_ALIASES) {
        error_set(parser->error, "more than %d aliases", DOCUMENT_MOST_ALIASES);
        return refuse(parser, event);
    }

    for (size_t i = parser->anchor_names.count; i > 0; i--) {
        if (text_equals(parser->anchor_names.items[i - 1], (char *)event->data.alias.anchor)) {
            return parser->anchored[i - 1];
        }
    }
    error_set(parser->error, STAR_HINT);
    return refuse(parser, event);
}

static bool spells_null(const char *text)
{
    return !*text || text_equals(text, "~") || text_equals(text, "null") ||
           text_equals(text, "Null") || text_equals(text, "NULL");
}

/* Left in a pattern to hide, as a word processor leaves them, these would make it match nothing. */
static bool starts_with_curly_quote(const char *text)
{
    return text_after(text, "\u201c") || text_after(text, "\u2018") || text_after(text, "\u201e");
}

static Node *read_scalar(Parser *parser, const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    if (strlen(text) != event->data.scalar.length) {
        error_set(parser->error, "a value cannot hold a NUL character");
        return refuse(parser, event);
    }

    bool is_plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (is_plain && starts_with_curly_quote(text)) {
        error_set(parser->error, "YAML does not read curly quotes as quotes; use \" or '");
        return refuse(parser, event);
    }
    if (is_plain && strstr(text, NO_BREAK_SPACE)) {
        error_set(parser->error, "this has " NO_BREAK_HINT ", or quote the value");
        return refuse(parser, event);
    }

    Node *node = new_node(parser, NODE_SCALAR, event);
    node->text = text_copy(text);
    node->is_null = is_plain && spells_null(text);
    return finish_node(parser, node, event, event->data.scalar.anchor, event->data.scalar.tag);
}

static int compare_keys(const void *left_pointer, const void *right_pointer)
{
    const Node *left = *(Node *const *)left_pointer;
    const Node *right = *(Node *const *)right_pointer;
    int order = strcmp(left->text, right->text);
    if (order != 0) {
        return order;
    }
    return left->line != right->line ? (int)(left->line - right->line)
                                     : (int)(left->column - right->column);
}

static int check_keys(const Parser *parser, const Node *mapping)
{
    size_t count = mapping->count / 2;
    AUTO_FREE const Node **keys = allocate(count * sizeof(Node *));
    for (size_t i = 0; i < count; i++) {
        keys[i] = mapping->children[2 * i];
        if (keys[i]->kind != NODE_SCALAR) {
            return fail(parser->error, "%s:%zu:%zu: a key must be plain text", parser->name,
                        keys[i]->line, keys[i]->column);
        }
    }

    qsort(keys, count, sizeof(Node *), compare_keys);
    for (size_t i = 1; i < count; i++) {
        if (text_equals(keys[i]->text, keys[i - 1]->text)) {
            return fail(parser->error, "%s:%zu:%zu: key '%s' is repeated; it is also on line %zu",
                        parser->name, keys[i]->line, keys[i]->column, keys[i]->text,
                        keys[i - 1]->line);
        }
    }
    return 0;
}

static Node *read_node(Parser *parser, const yaml_event_t *event, int depth);

static int read_children(Parser *parser, Node *node, int depth)
{
    for (;;) {
        CLEANUP(yaml_event_delete) yaml_event_t event = {0};
        if (next_event(parser, &event) < 0) {
            return -1;
        }
        if (event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT) {
            return 0;
        }

        Node *child = read_node(parser, &event, depth + 1);
        if (!child) {
            return -1;
        }
        APPEND(node->children, node->count, child);

        node->weight += child->weight;
        if (node->weight > DOCUMENT_MOST_NODES) {
            error_set(parser->error, "more than %d values, with aliases expanded",
                      DOCUMENT_MOST_NODES);
            return locate(parser, event.start_mark);
        }
    }
}

static Node *read_node(Parser *parser, const yaml_event_t *event, int depth)
{
    if (event->type == YAML_ALIAS_EVENT) {
        return read_alias(parser, event);
    }
    if (event->type == YAML_SCALAR_EVENT) {
        return read_scalar(parser, event);
    }
    if (depth > DOCUMENT_DEEPEST) {
        error_set(parser->error, "nested more than %d levels deep", DOCUMENT_DEEPEST);
        return refuse(parser, event);
    }

    bool is_mapping = event->type == YAML_MAPPING_START_EVENT;
    Node *node = new_node(parser, is_mapping ? NODE_MAPPING : NODE_SEQUENCE, event);
    if (read_children(parser, node, depth) < 0) {
        return NULL;
    }
    if (!is_mapping) {
        return finish_node(parser, node, event, event->data.sequence_start.anchor,
                           event->data.sequence_start.tag);
    }
    if (check_keys(parser, node) < 0) {
        return NULL;
    }
    return finish_node(parser, node, event, event->data.mapping_start.anchor,
                       event->data.mapping_start.tag);
}

static int read_stream(Parser *parser)
{
    for (;;) {
        CLEANUP(yaml_event_delete) yaml_event_t event = {0};
        if (next_event(parser, &event) < 0) {
            return -1;
        }
        if (event.type == YAML_STREAM_END_EVENT) {
            return 0;
        }
        if (has_tag_directives(&parser->yaml)) {
            error_set(parser->error, TAG_PROBLEM);
            return locate(parser, event.start_mark);
        }
        if (event.type == YAML_STREAM_START_EVENT || event.type == YAML_DOCUMENT_START_EVENT ||
            event.type == YAML_DOCUMENT_END_EVENT) {
            continue;
        }

        const Node *node = read_node(parser, &event, 1);
        if (!node) {
            return -1;
        }
        if (node->is_null) {
            continue;
        }
        if (parser->document->root) {
            error_set(parser->error, "a second document starts here; a policy is one document");
            return locate(parser, event.start_mark);
        }
        parser->document->root = node;
    }
}

int document_parse(Document *document, const char *name, const char *text, size_t size,
                   Error *error)
{
    Parser parser = {
        .document = document,
        .name = name,
        .text = text,
        .size = size,
        .error = error,
    };
    if (!yaml_parser_initialize(&parser.yaml)) {
        return fail(error, "out of memory");
    }
    yaml_parser_set_input(&parser.yaml, supply_input, &parser);

    int result = read_stream(&parser);

    yaml_parser_delete(&parser.yaml);
    list_done(&parser.anchor_names);
    return result;
}

void document_done(Document *document)
{
    for (size_t i = 0; i < document->count; i++) {
        free(document->nodes[i]->text);
        free(document->nodes[i]->children);
        free(document->nodes[i]);
    }
    free(document->nodes);
    *document = (Document){0};
}
