/*
 * The input is a question; a packet that a sandbox without a network has sent; and all that a
 * sandbox on a worker says to the gazetteer on one connection.
 */
#define MUTANTS_OF_EACH_SEED 200
#include "fuzz.h"

#include <arpa/nameser.h>
#include <resolv.h>
#include <search.h>
#include <strings.h>

#include "base/file.h"
#include "network/dns.h"
#include "network/unheard.h"
#include "uplink/programs/gazetteer.h"

enum { ADDRESS_RECORD_SIZE = 16, RESPONSE_BIT = 0x80, PREFIX_SIZE = 2 };

static void try_question(const uint8_t *bytes, size_t size)
{
    DnsQuestion question;
    if (!question_parse(&question, bytes, size)) {
        require(size < NS_HFIXEDSZ || (bytes[2] & RESPONSE_BIT));
        return;
    }

    /* libc must read the same name. */
    bool is_host = question.code == DNS_NO_ERROR;
    if (is_host) {
        char name[NS_MAXDNAME];
        require(dn_expand(bytes, bytes + size, bytes + NS_HFIXEDSZ, name, sizeof name) > 0);
        require(strcasecmp(name, question.name.name) == 0 && !question.name.is_address);
    }

    AUTO_BUFFER Buffer answer = {0};
    question_answer(&question, question.code, is_host, &answer);
    require(answer.size <= size + ADDRESS_RECORD_SIZE && answer.size <= NS_PACKETSZ);
    require(memcmp(answer.data, bytes, sizeof question.id) == 0);
    require(memcmp(answer.data + NS_HFIXEDSZ, bytes + NS_HFIXEDSZ, question.size) == 0);
    require(!question_parse(&question, answer.data, answer.size));
}

/* Returns a socket that has the input, and nothing more to come. */
static int receive_input(int type, const uint8_t *bytes, size_t size, int *sender)
{
    int ends[2];
    require(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends) == 0);
    require(send(ends[0], bytes, size, 0) == (ssize_t)size && shutdown(ends[0], SHUT_WR) == 0);
    *sender = ends[0];
    return ends[1];
}

static void try_packet(const uint8_t *bytes, size_t size)
{
    AUTO_CLOSE int sender = -1;
    AUTO_CLOSE int tap = receive_input(SOCK_DGRAM, bytes, size, &sender);
    AUTO_LIST List names = unheard_collect(tap);
    Host host;
    require(names.count == 0 || host_parse(&host, names.items[0], strlen(names.items[0])));
}

/* The broker must hear of each name, in a form that it reads, or no refusal would be logged. */
static void check_news(Gazetteer *gazetteer)
{
    for (size_t i = 0; i < gazetteer->names.count; i++) {
        AUTO_BUFFER Buffer news = {0};
        DnsQuestion question;
        require(gazetteer_has_news(gazetteer));
        gazetteer_take_news(gazetteer, &news);
        require(question_parse(&question, news.data, news.size) && question.code == DNS_NO_ERROR);
        require(text_equals(question.name.name, gazetteer->names.names[i]));
    }
    require(!gazetteer_has_news(gazetteer));
}

static void check_answers(int asker, Reader questions)
{
    AUTO_BUFFER Buffer heard = {0};
    read_all(asker, SIZE_MAX, &heard);
    for (Reader answers = reader_over(heard.data, heard.size); answers.left > 0;) {
        const uint8_t *answer = reader_bytes(&answers, reader_number(&answers, PREFIX_SIZE));
        const uint8_t *question = reader_bytes(&questions, reader_number(&questions, PREFIX_SIZE));
        require(answer && question && memcmp(answer, question, sizeof(uint16_t)) == 0);
    }
}

static void try_connection(const uint8_t *bytes, size_t size)
{
    Gazetteer gazetteer = {.socket = -1};
    AUTO_CLOSE int asker = -1;
    CLEANUP(turn_done) Turn turn = {0};
    gazetteer_add_asker(&gazetteer, receive_input(SOCK_STREAM, bytes, size, &asker));
    while (gazetteer.askers[0].gazetteer) {
        Error error;
        gazetteer_watch(&gazetteer, &turn);
        require(turn_take(&turn, &error) == 0);
    }
    check_news(&gazetteer);
    check_answers(asker, reader_over(bytes, size));

    /* A real one lasts as long as its process. */
    tdestroy(gazetteer.names.tree, free);
    list_done(&(List){gazetteer.names.names, gazetteer.names.count});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    try_question(bytes, size);
    try_packet(bytes, size);
    try_connection(bytes, size);
    return 0;
}
