#include "network/dns.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <string.h>

#include "base/text.h"

enum {
    FLAG_RESPONSE = 0x8000,
    FLAGS_OF_OPERATION = 0x7800,
    FLAG_AUTHORITATIVE = 0x0400,
    FLAG_RECURSION_WANTED = 0x0100,
    FLAG_RECURSION_OFFERED = 0x0080,
    BITS_OF_CODE = 4,
    EDNS_WANTS_DNSSEC = 0x8000,
    POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ,
    LIFETIME_SECONDS = 300,
};

/* A question has nothing before it to point to, so compression is malformed. */
static DnsCode read_name(Reader *reader, Host *name)
{
    AUTO_BUFFER Buffer text = {0};
    bool has_inner_dot = false;
    for (uint32_t length = 0; (length = reader_number(reader, 1)) > 0;) {
        const unsigned char *label = reader_bytes(reader, length);
        if (!label || length > NS_MAXLABEL || text.size + length >= NS_MAXCDNAME - 1) {
            return DNS_MALFORMED;
        }
        has_inner_dot = has_inner_dot || memchr(label, '.', length);
        buffer_add(&text, label, length);
        buffer_add_char(&text, '.');
    }

    /* Programs ask for the names of addresses all the time, and go on without. */
    bool is_host = !has_inner_dot && host_parse(name, buffer_text(&text), text.size) &&
                   !name->is_address && !text_ends_with(name->name, ".in-addr.arpa") &&
                   !text_ends_with(name->name, ".ip6.arpa");
    return is_host ? DNS_NO_ERROR : DNS_NO_SUCH_NAME;
}

static void skip_name(Reader *reader)
{
    uint32_t length = reader_number(reader, 1);
    for (; length > 0 && length <= NS_MAXLABEL; length = reader_number(reader, 1)) {
        reader_bytes(reader, length);
    }
    if (length > 0) {
        reader_number(reader, 1); /* the rest of a pointer */
        reader->failed = reader->failed || length < NS_CMPRSFLGS;
    }
}

/* Only the record of RFC 6891 matters, and its options are all optional. Returns a fault's code. */
static DnsCode read_record(Reader *reader, DnsQuestion *question, bool is_addition)
{
    size_t before = reader->left;
    skip_name(reader);
    bool is_of_root = before - reader->left == 1;
    uint32_t type = reader_number(reader, 2);
    reader_number(reader, 2); /* the largest answer, which is never below 512 */
    reader_number(reader, 1); /* the upper part of a code */
    uint32_t version = reader_number(reader, 1);
    uint32_t flags = reader_number(reader, 2);
    reader_bytes(reader, reader_number(reader, 2));
    if (reader->failed || type != ns_t_opt) {
        return reader->failed ? DNS_MALFORMED : DNS_NO_ERROR;
    }

    bool is_in_place = is_addition && is_of_root && !question->has_edns;
    question->has_edns = true;
    question->edns_flags = (uint16_t)flags;
    if (!is_in_place) {
        return DNS_MALFORMED;
    }
    return version == 0 ? DNS_NO_ERROR : DNS_BAD_VERSION;
}

static DnsCode read_question(Reader *reader, DnsQuestion *question)
{
    const unsigned char *text = reader->next;
    DnsCode code = read_name(reader, &question->name);
    uint32_t type = reader_number(reader, 2);
    uint32_t class = reader_number(reader, 2);
    if (code == DNS_MALFORMED || reader->failed) {
        reader->failed = true;
        return DNS_MALFORMED;
    }
    question->wants_ipv4 = type == ns_t_a || type == ns_t_any;
    question->text = text;
    question->size = (size_t)(reader->next - text);
    return class == ns_c_in ? code : DNS_NOT_IMPLEMENTED;
}

bool question_parse(DnsQuestion *question, const void *message, size_t size)
{
    Reader reader = reader_over(message, size);
    *question = (DnsQuestion){.code = DNS_MALFORMED};
    question->id = (uint16_t)reader_number(&reader, 2);
    question->flags = (uint16_t)reader_number(&reader, 2);
    uint32_t count = reader_number(&reader, 2);
    uint32_t others = reader_number(&reader, 2); /* answers */
    others += reader_number(&reader, 2);         /* and authorities */
    uint32_t additions = reader_number(&reader, 2);
    if (reader.failed || (question->flags & FLAG_RESPONSE)) {
        return false;
    }

    if (count == 1) {
        question->code = read_question(&reader, question);
    }
    for (uint32_t i = 0; count > 1 && i < count && !reader.failed; i++) {
        skip_name(&reader);
        reader_bytes(&reader, NS_QFIXEDSZ);
    }
    if (question->flags & FLAGS_OF_OPERATION) {
        question->code = DNS_NOT_IMPLEMENTED;
    }
    for (uint32_t i = 0; i < others + additions && !reader.failed; i++) {
        DnsCode fault = read_record(&reader, question, i >= others);
        question->code = fault == DNS_NO_ERROR ? question->code : fault;
    }
    return true;
}

static void add_u16(Buffer *message, unsigned number)
{
    uint16_t bytes = htons((uint16_t)number);
    buffer_add(message, &bytes, sizeof bytes);
}

static void add_edns(Buffer *message, const DnsQuestion *question, DnsCode code)
{
    buffer_add_char(message, 0); /* the root */
    add_u16(message, ns_t_opt);
    add_u16(message, DNS_LARGEST_QUESTION);
    buffer_add_char(message, (char)(code >> BITS_OF_CODE));
    buffer_add_char(message, 0); /* the version */
    add_u16(message, question->edns_flags & EDNS_WANTS_DNSSEC);
    add_u16(message, 0); /* the size of the options */
}

void question_answer(const DnsQuestion *question, DnsCode code, uint32_t address, Buffer *message)
{
    bool has_address = address != 0 && question->wants_ipv4;
    unsigned kept = question->flags & (FLAGS_OF_OPERATION | FLAG_RECURSION_WANTED);
    unsigned lower = code % (1U << BITS_OF_CODE);
    add_u16(message, question->id);
    add_u16(message, FLAG_RESPONSE | FLAG_AUTHORITATIVE | FLAG_RECURSION_OFFERED | kept | lower);
    add_u16(message, question->size > 0);
    add_u16(message, has_address);
    add_u16(message, 0);
    add_u16(message, question->has_edns);
    buffer_add(message, question->text, question->size);

    if (has_address) {
        add_u16(message, POINTER_TO_QUESTION);
        add_u16(message, ns_t_a);
        add_u16(message, ns_c_in);
        buffer_add_u32(message, LIFETIME_SECONDS);
        add_u16(message, sizeof address);
        buffer_add_u32(message, address);
    }
    if (question->has_edns) {
        add_edns(message, question, code);
    }
}
