#include "support.h"

#include <string.h>

#include "broker/http2_session.h"
#include "broker/swap.h"
#include "http/base64.h"

#define FIRST "cordon_00000000000000000000000000000000"
#define SECOND_ONE "cordon_11111111111111111111111111111111"

static HeldKey keys[] = {
    {.placeholder = FIRST, .value = {.data = "a&b/c", .size = 5}},
    {.placeholder = SECOND_ONE, .value = {.data = "other", .size = 5}},
};
static const Keyring KEYRING = {.keys = keys, .count = LENGTH(keys)};

static char *swap_field(const char *name, const char *value)
{
    AUTO_HEAD Head request = {.target = text_copy("/")};
    head_set(&request, name, value);
    swap_placeholders(&KEYRING, secret_bit(0), &request);
    return text_copy(head_find(&request, name));
}

static char *basic(const char *login)
{
    Buffer value = {0};
    buffer_add_text(&value, "Basic ");
    base64_encode(&value, login, strlen(login));
    return buffer_take(&value);
}

TEST(only_the_named_secrets_are_swapped_and_not_in_public_fields)
{
    static const char *const cases[][3] = {
        {"Authorization", "Bearer " FIRST, "Bearer a&b/c"},
        {"Authorization", "Basic " FIRST, "Basic a&b/c"},
        {"X-Key", "cordon_" FIRST FIRST "0", "cordon_a&b/ca&b/c0"},
        {"X-Key", SECOND_ONE " " FIRST, SECOND_ONE " a&b/c"},
        {"X-Key", "cordon_000", "cordon_000"},
        {"user-agent", FIRST, FIRST},
        {"X-Amz-Meta-Note", FIRST, FIRST},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_made(swap_field(cases[i][0], cases[i][1]), cases[i][2]);
    }
    assert_int_equal(placeholders_in_text(&KEYRING, 3, SECOND_ONE FIRST), 3);
}

TEST(a_value_is_encoded_for_basic_and_the_query_and_is_never_in_the_path)
{
    AUTO_FREE char *sent = basic("git:" FIRST);
    AUTO_FREE char *expected = basic("git:a&b/c");
    assert_made(swap_field("Authorization", sent), expected);

    AUTO_HEAD Head request = {.target = text_copy("/" FIRST "?key=" FIRST "&x")};
    swap_placeholders(&KEYRING, 3, &request);
    assert_string_equal(request.target, "/" FIRST "?key=a%26b%2Fc&x");
}

/* Else the size of a later request would tell whether one of its fields guessed the value. */
TEST(http2_never_indexes_a_field_that_holds_a_value)
{
    AUTO_HEAD Head request = {.target = text_copy("/")};
    head_set(&request, "x-key", FIRST);
    head_set(&request, "x-other", "a");
    swap_placeholders(&KEYRING, 3, &request);

    CLEANUP(field_list_done) FieldList list = {0};
    field_list_fill(&list, &request, NULL);
    assert_int_equal(list.items[0].flags, NGHTTP2_NV_FLAG_NO_INDEX);
    assert_int_equal(list.items[1].flags, NGHTTP2_NV_FLAG_NONE);
}

TEST(base64_is_read_back_and_only_when_it_is_exact)
{
    static const char *const pieces[] = {"a", "\xff", "\xfb", " ", NULL};
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        AUTO_FREE char *text = random_text(pieces, 10);
        AUTO_BUFFER Buffer encoded = {0};
        AUTO_BUFFER Buffer decoded = {0};
        base64_encode(&encoded, text, strlen(text));
        assert_true(base64_decode(&decoded, buffer_text(&encoded)));
        assert_string_equal(buffer_text(&decoded), text);
    }

    static const char *const inexact[] = {"YQ", "YQ=", "YR==", "YQ==YQ==", "YQ== ", "-_-_", "="};
    for (size_t i = 0; i < LENGTH(inexact); i++) {
        AUTO_BUFFER Buffer decoded = {0};
        assert_false(base64_decode(&decoded, inexact[i]));
        assert_int_equal(decoded.size, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_named_secrets_are_swapped_and_not_in_public_fields),
        cmocka_unit_test(a_value_is_encoded_for_basic_and_the_query_and_is_never_in_the_path),
        cmocka_unit_test(http2_never_indexes_a_field_that_holds_a_value),
        cmocka_unit_test(base64_is_read_back_and_only_when_it_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
