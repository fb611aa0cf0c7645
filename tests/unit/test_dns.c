#include "support.h"

#include <string.h>

#include "network/dns.h"
#include "network/names.h"

#define HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define NAME "\1X\4test\0"
#define IPV4 "\0\1\0\1"

TEST(an_answer_repeats_the_question_and_gives_one_address)
{
    static const char query[] = HEADER NAME IPV4 "an option that is ignored";
    static const char expected[] =
        "\x12\x34\x85\x80\0\1\0\1\0\0\0\0" NAME IPV4 "\xc0\x0c" IPV4 "\0\0\1\x2c\0\4\xc6\x12\1\2";
    DnsQuestion question;
    assert_true(question_parse(&question, query, sizeof query));
    assert_string_equal(question.name.name, "x.test");

    AUTO_BUFFER Buffer answer = {0};
    question_answer(&question, question.code, 0xc6120102, &answer);
    assert_int_equal(answer.size, sizeof expected - 1);
    assert_memory_equal(answer.data, expected, answer.size);
}

TEST(any_other_question_gets_a_code_and_no_address)
{
    static const struct {
        Bytes message;
        DnsCode code;
    } cases[] = {
        {BYTES(HEADER NAME "\0\x1c\0\1"), DNS_NO_ERROR},
        {BYTES(HEADER NAME "\0\x10\0\3"), DNS_NOT_IMPLEMENTED},
        {BYTES("id\x28\0\0\1\0\0\0\0\0\0" NAME "\0\6\0\1"), DNS_NOT_IMPLEMENTED},
        {BYTES("id\1\0\0\0\0\0\0\0\0\0" NAME IPV4), DNS_MALFORMED},
        {BYTES("id\1\0\0\2\0\0\0\0\0\0" NAME IPV4 NAME IPV4), DNS_MALFORMED},
        {BYTES(HEADER "\xc0\x0c" IPV4), DNS_MALFORMED},
        {BYTES(HEADER "\0" IPV4), DNS_NO_SUCH_NAME},
        {BYTES(HEADER "\6x.test\0" IPV4), DNS_NO_SUCH_NAME},
        {BYTES(HEADER "\3x\0y\4test\0" IPV4), DNS_NO_SUCH_NAME},
        {BYTES(HEADER "\3x y\4test\0" IPV4), DNS_NO_SUCH_NAME},
        {BYTES(HEADER "\0011\0012\0013\0014\0" IPV4), DNS_NO_SUCH_NAME},
        {BYTES(HEADER "\0011\7in-addr\4ARPA\0\0\x0c\0\1"), DNS_NO_SUCH_NAME},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        DnsQuestion question;
        assert_true(question_parse(&question, cases[i].message.data, cases[i].message.size));
        assert_int_equal(question.code, cases[i].code);

        AUTO_BUFFER Buffer answer = {0};
        question_answer(&question, question.code, question.code == DNS_NO_ERROR, &answer);
        assert_int_equal(answer.size, 12 + question.size);
        assert_int_equal(answer.data[3] & 0x0f, cases[i].code);
    }
}

#define EDNS_HEADER "\x12\x34\1\0\0\1\0\0\0\0\0\1"

TEST(edns_is_answered_in_kind_and_a_later_version_is_refused)
{
    static const struct {
        Bytes query;
        Bytes answer;
    } cases[] = {
        {BYTES(EDNS_HEADER NAME IPV4 "\0\0\x29\4\xd0\0\0\x80\1\0\4\0\3\0\0"),
         BYTES("\x12\x34\x85\x80\0\1\0\0\0\0\0\1" NAME IPV4 "\0\0\x29\x10\0\0\0\x80\0\0\0")},
        {BYTES(EDNS_HEADER NAME IPV4 "\0\0\x29\4\xd0\0\1\0\0\0\0"),
         BYTES("\x12\x34\x85\x80\0\1\0\0\0\0\0\1" NAME IPV4 "\0\0\x29\x10\0\1\0\0\0\0\0")},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        DnsQuestion question;
        assert_true(question_parse(&question, cases[i].query.data, cases[i].query.size));

        AUTO_BUFFER Buffer answer = {0};
        question_answer(&question, question.code, 0, &answer);
        assert_int_equal(answer.size, cases[i].answer.size);
        assert_memory_equal(answer.data, cases[i].answer.data, answer.size);
    }
}

#define COUNTING(questions, answers, additions) "id\1\0\0" questions "\0" answers "\0\0\0" additions
#define OPTIONS "\0\0\x29\4\xd0\0\0\0\0\0\0"
#define OTHER_RECORD "\1y\xc0\x0c" IPV4 "\0\0\0\0\0\1z"

TEST(edns_is_found_among_other_records_and_may_come_only_once)
{
    static const struct {
        Bytes message;
        DnsCode code;
        bool has_edns;
    } cases[] = {
        {BYTES(COUNTING("\1", "\1", "\2") NAME IPV4 OTHER_RECORD OTHER_RECORD OPTIONS),
         DNS_NO_ERROR, true},
        {BYTES(COUNTING("\1", "\0", "\1") NAME IPV4 OTHER_RECORD), DNS_NO_ERROR, false},
        {BYTES(COUNTING("\1", "\0", "\2") NAME IPV4 OPTIONS OPTIONS), DNS_MALFORMED, true},
        {BYTES(COUNTING("\1", "\1", "\0") NAME IPV4 OPTIONS), DNS_MALFORMED, true},
        {BYTES(COUNTING("\1", "\0", "\1") NAME IPV4 "\1y" OPTIONS), DNS_MALFORMED, true},
        {BYTES(COUNTING("\1", "\0", "\1") NAME IPV4 "\0\0\x29"), DNS_MALFORMED, false},
        {BYTES(COUNTING("\0", "\0", "\1") OPTIONS), DNS_MALFORMED, true},
        {BYTES(COUNTING("\2", "\0", "\1") NAME IPV4 NAME IPV4 OPTIONS), DNS_MALFORMED, true},
        {BYTES("id\x10\0\0\0\0\0\0\0\0\0"), DNS_NOT_IMPLEMENTED, false},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        DnsQuestion question;
        assert_true(question_parse(&question, cases[i].message.data, cases[i].message.size));
        assert_int_equal(question.code, cases[i].code);
        assert_int_equal(question.has_edns, cases[i].has_edns);
    }
}

TEST(a_question_for_any_type_gets_the_address)
{
    static const char query[] = HEADER NAME "\0\xff\0\1";
    DnsQuestion question;
    assert_true(question_parse(&question, query, sizeof query - 1));
    assert_true(question.code == DNS_NO_ERROR && question.wants_ipv4);
}

TEST(a_cut_question_is_malformed_and_a_response_gets_no_answer)
{
    char query[] = HEADER NAME IPV4;
    DnsQuestion question;
    for (size_t size = 0; size < sizeof query - 1; size++) {
        assert_int_equal(question_parse(&question, query, size), size >= 12);
        assert_int_equal(question.code, DNS_MALFORMED);
    }
    query[2] = (char)0x81;
    assert_false(question_parse(&question, query, sizeof query));
}

TEST(labels_and_names_have_their_limits)
{
    static const struct {
        size_t labels[4];
        DnsCode code;
    } cases[] = {
        {{63, 63, 63, 61}, DNS_NO_ERROR},
        {{63, 63, 63, 62}, DNS_MALFORMED},
        {{64, 1, 1, 1}, DNS_MALFORMED},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_BUFFER Buffer query = {0};
        buffer_add(&query, HEADER, 12);
        for (size_t j = 0; j < LENGTH(cases[i].labels); j++) {
            size_t length = cases[i].labels[j];
            buffer_add_char(&query, (char)length);
            memset(buffer_reserve(&query, length), 'z', length);
            buffer_commit(&query, length);
        }
        buffer_add(&query, "\0" IPV4, 5);

        DnsQuestion question;
        assert_true(question_parse(&question, query.data, query.size));
        assert_int_equal(question.code, cases[i].code);
    }
}

static Host numbered_host(size_t number)
{
    Host host;
    AUTO_FREE char *text = text_format("n%zu.test", number);
    assert_true(host_parse(&host, text, strlen(text)));
    return host;
}

static Host explain(const Names *names, uint32_t number)
{
    Host host;
    AUTO_FREE char *text = text_format("%u", number);
    assert_true(host_parse(&host, text, strlen(text)));
    return names_explain(names, &host.address);
}

TEST(each_name_has_its_own_address_and_refused_names_leave_room_for_the_rest)
{
    static Names names; /* they last as long as the process */
    Host extra = numbered_host(NAMES_MOST);
    uint32_t address = 0;
    for (size_t i = 0; i < NAMES_MOST; i++) {
        Host host = numbered_host(i);
        assert_int_equal(names_find(&names, &host), 0);
        address = names_add(&names, &host, i < NAMES_MOST_REFUSED);
        assert_int_equal(names_find(&names, &host), address);
        assert_string_equal(explain(&names, address).name, host.name);
        assert_true(i < NAMES_MOST_REFUSED || names_add(&names, &extra, true) == 0);
    }
    assert_int_equal(names_add(&names, &extra, false), 0);
    assert_true(explain(&names, address + 1).is_address);
    assert_true(explain(&names, address - NAMES_MOST).is_address);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_repeats_the_question_and_gives_one_address),
        cmocka_unit_test(any_other_question_gets_a_code_and_no_address),
        cmocka_unit_test(edns_is_answered_in_kind_and_a_later_version_is_refused),
        cmocka_unit_test(edns_is_found_among_other_records_and_may_come_only_once),
        cmocka_unit_test(a_question_for_any_type_gets_the_address),
        cmocka_unit_test(a_cut_question_is_malformed_and_a_response_gets_no_answer),
        cmocka_unit_test(labels_and_names_have_their_limits),
        cmocka_unit_test(each_name_has_its_own_address_and_refused_names_leave_room_for_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
