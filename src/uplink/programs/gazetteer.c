#include "uplink/programs/gazetteer.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <string.h>

#include "network/dns.h"

enum { DATAGRAMS_PER_TURN = 64, PREFIX_SIZE = 2 };

/* In a message's head, after its ID, its flags and the count of questions. */
enum { FIRST_RECORD_COUNT = 6 };

/* Without the records that follow it. The broker refuses a head that still counts them. */
static void note_question(Gazetteer *gazetteer, const unsigned char *message,
                          const DnsQuestion *question)
{
    AUTO_BUFFER Buffer bare = {0};
    buffer_add(&bare, message, (size_t)(question->text - message) + question->size);
    memset(bare.data + FIRST_RECORD_COUNT, 0, NS_HFIXEDSZ - FIRST_RECORD_COUNT);
    buffer_add_field(&gazetteer->untold, bare.data, bare.size);
}

static bool answer(Gazetteer *gazetteer, const unsigned char *message, size_t size, Buffer *reply)
{
    DnsQuestion question;
    if (!question_parse(&question, message, size)) {
        return false;
    }
    if (question.code != DNS_NO_ERROR) {
        question_answer(&question, question.code, 0, reply);
        return true;
    }

    uint32_t address = names_find(&gazetteer->names, &question.name);
    if (!address) {
        address = names_add(&gazetteer->names, &question.name, false);
        if (address) {
            note_question(gazetteer, message, &question);
        }
    }
    question_answer(&question, address ? DNS_NO_ERROR : DNS_NO_SUCH_NAME, address, reply);
    return true;
}

static void on_datagram(void *context, short events)
{
    (void)events;
    Gazetteer *gazetteer = context;
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        unsigned char message[DNS_LARGEST_QUESTION];
        Endpoint sender;
        socklen_t sender_size = sizeof sender;
        ssize_t size = recvfrom(gazetteer->socket, message, sizeof message, MSG_DONTWAIT,
                                &sender.any, &sender_size);
        if (size < 0) {
            return;
        }

        AUTO_BUFFER Buffer reply = {0};
        if (answer(gazetteer, message, (size_t)size, &reply)) {
            sendto(gazetteer->socket, reply.data, reply.size, MSG_DONTWAIT | MSG_NOSIGNAL,
                   &sender.any, sender_size);
        }
    }
}

static void dismiss(Asker *asker)
{
    if (asker->gazetteer) {
        close_fd(&asker->socket);
        buffer_done(&asker->input);
    }
    asker->gazetteer = NULL;
}

/* One who leaves so many answers unread that the socket is full gets no more. */
static bool answer_asker(const Asker *asker, const unsigned char *message, size_t size)
{
    AUTO_BUFFER Buffer reply = {0};
    buffer_add(&reply, "\0\0", PREFIX_SIZE);
    if (!answer(asker->gazetteer, message, size, &reply)) {
        return false;
    }
    uint16_t prefix = htons((uint16_t)(reply.size - PREFIX_SIZE));
    memcpy(reply.data, &prefix, sizeof prefix);
    return send(asker->socket, reply.data, reply.size, MSG_DONTWAIT | MSG_NOSIGNAL) ==
           (ssize_t)reply.size;
}

static bool answer_whole_questions(Asker *asker)
{
    for (;;) {
        Buffer *input = &asker->input;
        Reader reader = reader_over(input->data, input->size);
        uint32_t size = reader_number(&reader, PREFIX_SIZE);
        const unsigned char *message = reader_bytes(&reader, size);
        if (size > DNS_LARGEST_QUESTION || reader.failed) {
            return size <= DNS_LARGEST_QUESTION;
        }
        if (!answer_asker(asker, message, size)) {
            return false;
        }
        memmove(input->data, reader.next, reader.left);
        buffer_truncate(input, reader.left);
    }
}

static void on_asker(void *context, short events)
{
    (void)events;
    Asker *asker = context;
    if (!asker->gazetteer) {
        return;
    }
    ssize_t size = recv(asker->socket, buffer_reserve(&asker->input, DNS_LARGEST_QUESTION),
                        DNS_LARGEST_QUESTION, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) {
        return;
    }
    buffer_commit(&asker->input, size > 0 ? (size_t)size : 0);
    if (size <= 0 || !answer_whole_questions(asker)) {
        dismiss(asker);
    }
}

void gazetteer_watch(Gazetteer *gazetteer, Turn *turn)
{
    turn_watch(turn, gazetteer->socket, POLLIN, on_datagram, gazetteer);
    for (size_t i = 0; i < GAZETTEER_MOST_STREAMS; i++) {
        Asker *asker = &gazetteer->askers[i];
        turn_watch(turn, asker->gazetteer ? asker->socket : -1, POLLIN, on_asker, asker);
    }
}

void gazetteer_add_asker(Gazetteer *gazetteer, int socket)
{
    Asker *asker = &gazetteer->askers[gazetteer->asker_count++ % GAZETTEER_MOST_STREAMS];
    dismiss(asker);
    *asker = (Asker){.gazetteer = gazetteer, .socket = socket};
}

bool gazetteer_has_news(const Gazetteer *gazetteer)
{
    return gazetteer->told < gazetteer->untold.size;
}

void gazetteer_take_news(Gazetteer *gazetteer, Buffer *question)
{
    Buffer *untold = &gazetteer->untold;
    Reader reader = reader_over(untold->data + gazetteer->told, untold->size - gazetteer->told);
    uint32_t size = reader_u32(&reader);
    buffer_add(question, reader_bytes(&reader, size), size);
    gazetteer->told = untold->size - reader.left;
    if (reader.left == 0) {
        buffer_done(untold);
        gazetteer->told = 0;
    }
}
