#include "git/config.h"

#include <ctype.h>
#include <string.h>

#include "base/account.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

#define LARGEST_CONFIG (64 * MIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Where distributions install git. */
#define GIT_PREFIX "/usr"

/* To git a NUL is a byte like any other, and the last line has an end even if the text has none. */
static char peek(const Reader *text)
{
    bool is_line_end = text->left == 0 || (text->left > 1 && memcmp(text->next, "\r\n", 2) == 0);
    return (char)(is_line_end ? '\n' : text->next[0]);
}

static char take(Reader *text)
{
    char character = peek(text);
    if (text->left > 0) {
        reader_bytes(text, character == '\n' && text->next[0] == '\r' ? 2 : 1);
    }
    return character;
}

static bool take_if(Reader *text, char wanted)
{
    return peek(text) == wanted && take(text) == wanted;
}

/* Unlike isspace, git does not count a form feed or a vertical tab. */
static bool is_blank(char character)
{
    return character == ' ' || character == '\t' || character == '\r';
}

static void skip_blanks(Reader *text)
{
    while (is_blank(peek(text))) {
        take(text);
    }
}

static bool is_at_line_end_or_comment(const Reader *text)
{
    return peek(text) == '\n' || peek(text) == '#' || peek(text) == ';';
}

static void skip_line(Reader *text)
{
    while (peek(text) != '\n') {
        take(text);
    }
    take(text);
}

static void read_name(Reader *text, Buffer *name)
{
    while (isalnum((unsigned char)peek(text)) || peek(text) == '-' || peek(text) == '.') {
        buffer_add_char(name, (char)tolower((unsigned char)take(text)));
    }
}

/* The other read_ functions return false at a fault. */
static bool read_section(Reader *text, Buffer *section)
{
    buffer_truncate(section, 0);
    read_name(text, section);

    skip_blanks(text);
    if (take_if(text, '"')) {
        buffer_add_char(section, '.');
        while (!take_if(text, '"')) {
            take_if(text, '\\');
            if (peek(text) == '\n') {
                return false;
            }
            buffer_add_char(section, take(text));
        }
    }
    return take_if(text, ']') && section->size > 0;
}

static bool read_escape(Reader *text, Buffer *value)
{
    static const char written[] = "ntb\\\"";
    static const char meant[] = "\n\t\b\\\"";

    char character = take(text);
    const char *found = character ? strchr(written, character) : NULL;
    if (found) {
        buffer_add_char(value, meant[found - written]);
    }
    return found || character == '\n';
}

static bool read_value(Reader *text, Buffer *value)
{
    bool is_quoted = false;
    size_t significant = 0;

    while (is_quoted ? peek(text) != '\n' : !is_at_line_end_or_comment(text)) {
        char character = take(text);
        if (character == '\\') {
            if (!read_escape(text, value)) {
                return false;
            }
        } else if (character == '"') {
            is_quoted = !is_quoted;
        } else if (is_quoted || value->size > 0 || !is_blank(character)) {
            buffer_add_char(value, character);
        }
        if (is_quoted || !is_blank(character)) {
            significant = value->size;
        }
    }

    buffer_truncate(value, significant);
    return !is_quoted;
}

static bool read_setting(Reader *text, const Buffer *section, GitConfigVisitor *visit,
                         void *context)
{
    AUTO_BUFFER Buffer name = {0};
    AUTO_BUFFER Buffer value = {0};
    read_name(text, &name);
    skip_blanks(text);
    if (name.size == 0 || (take_if(text, '=') && !read_value(text, &value))) {
        return false;
    }

    /* Git's key ends at a NUL, so [core "hookspath<NUL>"] turns any name into that key. */
    AUTO_BUFFER Buffer key = {0};
    buffer_add(&key, buffer_text(section), section->size);
    buffer_format(&key, ".%s", buffer_text(&name));
    visit(buffer_text(&key), buffer_text(&value), context);
    return true;
}

void git_config_parse(const char *bytes, size_t size, GitConfigVisitor *visit, void *context)
{
    Reader text = reader_over(bytes, size);
    size_t mark_size = strlen(BYTE_ORDER_MARK);
    if (size >= mark_size && memcmp(bytes, BYTE_ORDER_MARK, mark_size) == 0) {
        reader_bytes(&text, mark_size);
    }

    AUTO_BUFFER Buffer section = {0};
    for (bool is_sound = true; is_sound && text.left > 0;) {
        skip_blanks(&text);
        if (is_at_line_end_or_comment(&text)) {
            skip_line(&text);
        } else if (take_if(&text, '[')) {
            is_sound = read_section(&text, &section);
        } else {
            is_sound = read_setting(&text, &section, visit, context);
        }
    }
}

void git_config_parse_file(const char *path, GitConfigVisitor *visit, void *context)
{
    AUTO_BUFFER Buffer text = {0};
    if (read_file(AT_FDCWD, path, LARGEST_CONFIG, &text) == 0) {
        git_config_parse(buffer_text(&text), text.size, visit, context);
    }
}

static char *expand_start(const char *home, const char *value)
{
    const char *in_prefix = text_after(value, "%(prefix)/");
    if (in_prefix) {
        return path_join(in_prefix[0] == '/' ? "" : GIT_PREFIX, in_prefix);
    }
    size_t length = strcspn(value, "/");
    if (value[0] != '~' || length == 1) {
        return path_from_home(home, value);
    }

    AUTO_FREE char *login = text_copy_part(value + 1, length - 1);
    AUTO_FREE char *other_home = account_home_of(login);
    return other_home ? text_format("%s%s", other_home, value + length) : text_copy(value);
}

char *git_config_spell_path(const char *home, const char *base, const char *value)
{
    const char *unmarked = text_after(value, ":(optional)");
    AUTO_FREE char *expanded = expand_start(home, unmarked ? unmarked : value);
    return path_join(expanded[0] == '/' ? "" : base, expanded);
}

char *git_config_expand_path(const char *home, const char *base, const char *value)
{
    AUTO_FREE char *spelt = git_config_spell_path(home, base, value);
    AUTO_LIST List components = list_split(spelt, '/');
    char *path = text_copy("/");
    for (size_t i = 0; i < components.count; i++) {
        /* Git leaves ".." to the kernel, which goes up from where a link leads. */
        AUTO_FREE char *so_far = path;
        AUTO_FREE char *real =
            text_equals(components.items[i], "..") ? realpath(so_far, NULL) : NULL;
        path = path_absolute(real ? real : so_far, components.items[i]);
    }
    return path;
}

typedef struct {
    const char *key;
    char *value;
} Lookup;

static void keep_if_wanted(const char *key, const char *value, void *context)
{
    Lookup *lookup = context;
    if (text_equals(key, lookup->key)) {
        text_replace(&lookup->value, value);
    }
}

char *git_config_lookup(const char *path, const char *key)
{
    Lookup lookup = {.key = key};
    git_config_parse_file(path, keep_if_wanted, &lookup);
    return lookup.value;
}

void git_config_add_quoted(Buffer *buffer, const char *value)
{
    buffer_add_char(buffer, '"');
    for (; *value; value++) {
        if (*value == '\n') {
            buffer_add_text(buffer, "\\n");
            continue;
        }
        if (*value == '"' || *value == '\\') {
            buffer_add_char(buffer, '\\');
        }
        buffer_add_char(buffer, *value);
    }
    buffer_add_char(buffer, '"');
}
