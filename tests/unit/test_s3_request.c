#include "support.h"

#include "base/units.h"
#include "storage/s3/upload.h"

static char *url_of(const S3Settings *settings, const char *bucket, const char *key)
{
    AUTO_LOCATION Location location = {.bucket = text_copy(bucket), .key = text_copy(key)};
    return s3_request_url(&(S3Request){.location = &location}, settings);
}

TEST(bucket_is_in_the_host_where_aws_has_a_certificate_for_it)
{
    S3Settings settings = {.region = "eu-north-1"};
    assert_made(url_of(&settings, "b-1", "a/b"), "https://b-1.s3.eu-north-1.amazonaws.com/a/b");
    assert_made(url_of(&settings, "b-1", ""), "https://b-1.s3.eu-north-1.amazonaws.com/");
    assert_made(url_of(&settings, "b.1", "a"), "https://s3.eu-north-1.amazonaws.com/b.1/a");
    assert_made(url_of(&settings, "Old", "a"), "https://s3.eu-north-1.amazonaws.com/Old/a");

    settings.region = "cn-north-1";
    assert_made(url_of(&settings, "b-1", "a"), "https://b-1.s3.cn-north-1.amazonaws.com.cn/a");
    settings.region = "eusc-de-east-1";
    assert_made(url_of(&settings, "b-1", "a"), "https://b-1.s3.eusc-de-east-1.amazonaws.eu/a");

    settings = (S3Settings){.region = "us-east-2", .is_fips = true, .is_dual_stack = true};
    assert_made(url_of(&settings, "b", "a"),
                "https://b.s3-fips.dualstack.us-east-2.amazonaws.com/a");
}

TEST(bucket_is_in_the_path_at_any_other_endpoint)
{
    S3Settings settings = {.region = "auto", .endpoint = "http://s3.test:9000/base"};
    assert_made(url_of(&settings, "b", ""), "http://s3.test:9000/base/b");
    assert_made(url_of(&settings, "b", "a b/+%?#~é"),
                "http://s3.test:9000/base/b/a%20b/%2B%25%3F%23~%C3%A9");
}

/* The example of listing objects, from the S3 API reference's pages on signatures. */
TEST(signature_is_that_of_the_published_example)
{
    const time_t may_24_2013 = 1369353600;
    AUTO_FREE char *key = text_format("%s/%s/%sEXAMPLEKEY", "wJalrXUtnFEMI", "K7MDENG", "bPxRfiCY");
    S3Settings settings = {
        .key_id = "id",
        .secret_key = key,
        .region = "us-east-1",
        .endpoint = "https://examplebucket.s3.amazonaws.com",
    };
    AUTO_BUFFER Buffer query = {0};
    s3_query_add(&query, "max-keys", "2");
    s3_query_add(&query, "prefix", "J");
    S3Request request = {
        .method = "GET",
        .location = &(Location){.bucket = "", .key = ""},
        .query = query.data,
    };

    AUTO_LIST List headers = s3_request_headers(&request, &settings, may_24_2013);
    assert_string_equal(
        headers.items[headers.count - 1],
        "authorization:AWS4-HMAC-SHA256 Credential=id/20130524/us-east-1/s3/aws4_request, "
        "SignedHeaders=host;x-amz-content-sha256;x-amz-date, "
        "Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

TEST(type_digest_and_token_are_signed_in_order)
{
    S3Settings settings = {.key_id = "id", .secret_key = "key", .token = "t", .region = "r"};
    S3Request request = {
        .method = "PUT",
        .location = &(Location){.bucket = "b", .key = "a"},
        .described = &(BucketObject){.type = "text/plain;  a=b", .digest = digest_of("", 0)},
    };

    AUTO_LIST List headers = s3_request_headers(&request, &settings, 0);
    assert_string_equal(headers.items[0], "content-type:text/plain; a=b");
    assert_contains(headers.items[headers.count - 1],
                    "SignedHeaders=content-type;host;x-amz-content-sha256;x-amz-date;"
                    "x-amz-meta-sha256;x-amz-security-token,");
}

TEST(parts_grow_only_when_there_would_be_too_many)
{
    assert_int_equal(s3_part_size(0), 8 * MIB);
    assert_int_equal(s3_part_size(8 * MIB * S3_MOST_PARTS), 8 * MIB);
    assert_int_equal(s3_part_size(8 * MIB * S3_MOST_PARTS + 1), 9 * MIB);
    for (int round = 0; round < PROPERTY_ROUNDS; round++) {
        uint64_t size = (uint64_t)random_below(1 << 30) << random_below(16);
        assert_true(s3_part_size(size) * S3_MOST_PARTS >= size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bucket_is_in_the_host_where_aws_has_a_certificate_for_it),
        cmocka_unit_test(bucket_is_in_the_path_at_any_other_endpoint),
        cmocka_unit_test(signature_is_that_of_the_published_example),
        cmocka_unit_test(type_digest_and_token_are_signed_in_order),
        cmocka_unit_test(parts_grow_only_when_there_would_be_too_many),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
