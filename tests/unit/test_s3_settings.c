#include "support.h"

#include <string.h>

#include "base/file.h"
#include "storage/settings.h"

/* The caller's own AWS variables must play no part. */
static int enter(void **test_state)
{
    AUTO_LIST List names = {0};
    for (char **entry = environ; *entry; entry++) {
        if (text_after(*entry, "AWS_") || text_after(*entry, "CORDON_S3_")) {
            list_adopt(&names, text_copy_part(*entry, strcspn(*entry, "=")));
        }
    }
    for (size_t i = 0; i < names.count; i++) {
        unsetenv(names.items[i]);
    }
    return scratch_enter(test_state) < 0 ? -1 : mkdir(".aws", 0700);
}

#define settings_test(name) cmocka_unit_test_setup_teardown(name, enter, scratch_leave)

static void set_keys(void)
{
    setenv("AWS_ACCESS_KEY_ID", "variable", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "canary", 1);
}

static void put_file(const char *path, const char *text)
{
    unlink(path);
    assert_int_equal(create_file(AT_FDCWD, path, 0600, text), 0);
}

/* The secret key is the ID with "-canary" after it. */
static void put_keys(const char *path, const char *section, const char *id, const char *more)
{
    AUTO_FREE char *text =
        text_format("[%s]\naws_access_key_id = %s\naws_secret_access_key = %s-canary\n%s", section,
                    id, id, more);
    put_file(path, text);
}

static S3Settings load(void)
{
    S3Settings settings = {0};
    Error error;
    assert_succeeds(s3_settings_load(&settings, &error), &error);
    return settings;
}

static char *key_id(void)
{
    AUTO_S3_SETTINGS S3Settings settings = load();
    return text_copy(settings.key_id);
}

static char *endpoint(void)
{
    AUTO_S3_SETTINGS S3Settings settings = load();
    return text_copy(settings.endpoint ? settings.endpoint : "none");
}

static void assert_refused(const char *words)
{
    AUTO_S3_SETTINGS S3Settings settings = {0};
    Error error;
    assert_int_equal(s3_settings_load(&settings, &error), -1);
    assert_contains(error.message, words);
    assert_null(strstr(error.message, "canary"));
}

TEST(keys_alone_are_enough)
{
    assert_refused("there are no credentials");
    set_keys();

    AUTO_S3_SETTINGS S3Settings settings = load();
    assert_string_equal(settings.secret_key, "canary");
    assert_string_equal(settings.region, "us-east-1");
    assert_null(settings.token);
    assert_null(settings.endpoint);
    assert_int_equal(settings.attempts, 6);
    assert_int_equal(settings.patience, MINUTE);
}

TEST(variables_come_before_credentials_and_those_before_config)
{
    put_keys(".aws/config", "default", "config", "");
    assert_made(key_id(), "config");
    put_keys(".aws/credentials", "default", "credentials", "");
    assert_made(key_id(), "credentials");
    set_keys();
    assert_made(key_id(), "variable");
}

TEST(keys_of_two_sources_are_not_mixed)
{
    put_keys(".aws/credentials", "default", "file", "aws_session_token = old\n");
    setenv("AWS_ACCESS_KEY_ID", "variable", 1);
    assert_refused("lack AWS_SECRET_ACCESS_KEY");

    set_keys();
    AUTO_S3_SETTINGS S3Settings settings = load();
    assert_null(settings.token);
}

TEST(missing_profile_does_not_fall_back_to_the_default)
{
    put_keys(".aws/credentials", "default", "file", "");
    setenv("AWS_PROFILE", "work", 1);
    assert_refused("the AWS profile work is in neither");
}

TEST(files_may_lie_elsewhere_or_be_switched_off)
{
    put_keys(".aws/credentials", "default", "usual", "");
    put_keys("other", "default", "other", "");
    setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", 1);
    setenv("AWS_CONFIG_FILE", "~/other", 1);
    assert_made(key_id(), "other");
}

TEST(sources_that_need_a_service_or_program_are_refused)
{
    static const char *const names[] = {"role_arn", "sso_session", "sso_start_url", "login_session",
                                        "credential_process"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        AUTO_FREE char *line = text_format("%s = canary\n", names[i]);
        put_keys(".aws/config", "default", "file", line);
        assert_refused(names[i]);
    }

    put_keys(".aws/config", "default", "file", "");
    setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "token", 1);
    assert_refused("AWS_WEB_IDENTITY_TOKEN_FILE");
}

TEST(profile_is_read_in_all_its_forms)
{
    put_keys(".aws/config", "profile  \"my work\"", "file",
             "# a comment\r\n; another\r\n\r\nREGION:eu-north-1 \r\nmax_attempts=2\r\n"
             "s3 =\r\n  region = nested\r\n[profile other]\r\nregion = other");
    setenv("AWS_PROFILE", "my work", 1);

    AUTO_S3_SETTINGS S3Settings settings = load();
    assert_string_equal(settings.secret_key, "file-canary");
    assert_string_equal(settings.region, "eu-north-1");
    assert_int_equal(settings.attempts, 2);
}

TEST(broken_line_is_named_by_its_number_alone)
{
    put_file(".aws/credentials", "[default]\n\ncanary\n");
    assert_refused(".aws/credentials: line 3");
    put_file(".aws/credentials", "name = canary\n");
    assert_refused("line 1");
    put_file(".aws/credentials", "[canary\n");
    assert_refused("line 1");
}

TEST(narrowest_endpoint_wins)
{
    set_keys();
    put_file(".aws/config", "[default]\nendpoint_url = http://profile.test\n");
    assert_made(endpoint(), "http://profile.test");

    put_file(".aws/config", "[default]\nendpoint_url = http://profile.test\nservices = own\n"
                            "[services own]\ns3 =\n  endpoint_url = http://service.test\n"
                            "sts =\n  endpoint_url = http://other.test\n");
    assert_made(endpoint(), "http://service.test");

    setenv("AWS_ENDPOINT_URL", "http://[::1]:9000/", 1);
    assert_made(endpoint(), "http://[::1]:9000");
    setenv("AWS_ENDPOINT_URL_S3", "https://s3.test:443/base//", 1);
    assert_made(endpoint(), "https://s3.test/base");
    setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "True", 1);
    assert_made(endpoint(), "none");
}

TEST(fips_and_dual_stack_endpoints_can_be_chosen)
{
    set_keys();
    put_file(".aws/config", "[default]\nuse_fips_endpoint = true\nuse_dualstack_endpoint = true\n");
    setenv("AWS_USE_DUALSTACK_ENDPOINT", "false", 1);

    AUTO_S3_SETTINGS S3Settings settings = load();
    assert_true(settings.is_fips);
    assert_false(settings.is_dual_stack);
}

TEST(values_that_would_change_a_request_are_refused)
{
    static const char *const wrong[][2] = {
        {"AWS_ENDPOINT_URL", "s3.test"},
        {"AWS_ENDPOINT_URL", "file:///canary"},
        {"AWS_ENDPOINT_URL", "https://canary@s3.test"},
        {"AWS_ENDPOINT_URL", "https://s3.test/?canary"},
        {"AWS_REGION", "other.test/"},
        {"AWS_SESSION_TOKEN", "canary\r\nName: value"},
        {"AWS_CA_BUNDLE", "missing.pem"},
        {"AWS_MAX_ATTEMPTS", "0"},
        {"AWS_MAX_ATTEMPTS", "-1"},
        {"AWS_MAX_ATTEMPTS", "3 times"},
        {"CORDON_S3_TIMEOUT", "0"},
        {"CORDON_S3_TIMEOUT", "soon"},
    };
    set_keys();
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        setenv(wrong[i][0], wrong[i][1], 1);
        assert_refused(wrong[i][0]);
        unsetenv(wrong[i][0]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        settings_test(keys_alone_are_enough),
        settings_test(variables_come_before_credentials_and_those_before_config),
        settings_test(keys_of_two_sources_are_not_mixed),
        settings_test(missing_profile_does_not_fall_back_to_the_default),
        settings_test(files_may_lie_elsewhere_or_be_switched_off),
        settings_test(sources_that_need_a_service_or_program_are_refused),
        settings_test(profile_is_read_in_all_its_forms),
        settings_test(broken_line_is_named_by_its_number_alone),
        settings_test(narrowest_endpoint_wins),
        settings_test(fips_and_dual_stack_endpoints_can_be_chosen),
        settings_test(values_that_would_change_a_request_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
