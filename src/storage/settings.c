#include "storage/settings.h"

#include <ctype.h>
#include <string.h>

#include "base/account.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/host.h"
#include "storage/profile.h"

#define DEFAULT_PROFILE "default"
#define DEFAULT_REGION "us-east-1"
#define DEFAULT_PATIENCE MINUTE
#define EXPORT_ADVICE "run: eval \"$(aws configure export-credentials --format env)\""

enum { DEFAULT_ATTEMPTS = 6, MOST_ATTEMPTS = 100 };

/* The chosen profile, in both files. */
typedef struct {
    const char *name;
    char *section; /* what `config` calls it */
    ProfileFile credentials;
    ProfileFile config;
} Profile;

static void profile_done(Profile *profile)
{
    free(profile->section);
    profile_file_done(&profile->credentials);
    profile_file_done(&profile->config);
}

static const char *either(const char *first, const char *second)
{
    return first ? first : second;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

static int read_from_home(ProfileFile *file, const char *path, Error *error)
{
    const char *below_home = text_after(path, "~/");
    if (!below_home) {
        return profile_file_read(file, path, error);
    }

    AUTO_FREE char *home = account_home();
    AUTO_FREE char *whole = home ? path_join(home, below_home) : NULL;
    return whole ? profile_file_read(file, whole, error) : 0;
}

static int profile_load(Profile *profile, Error *error)
{
    const char *credentials = either(variable("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials");
    const char *config = either(variable("AWS_CONFIG_FILE"), "~/.aws/config");
    if (read_from_home(&profile->credentials, credentials, error) < 0 ||
        read_from_home(&profile->config, config, error) < 0) {
        return -1;
    }

    profile->name =
        either(variable("AWS_PROFILE"), either(variable("AWS_DEFAULT_PROFILE"), DEFAULT_PROFILE));
    profile->section = text_format("profile %s", profile->name);
    if (profile_file_has(&profile->config, profile->section)) {
        return 0;
    }
    if (text_equals(profile->name, DEFAULT_PROFILE)) {
        text_replace(&profile->section, DEFAULT_PROFILE);
    } else if (!profile_file_has(&profile->credentials, profile->name)) {
        return fail(error, "the AWS profile %s is in neither %s nor %s", profile->name, credentials,
                    config);
    }
    return 0;
}

static const char *profile_value(const Profile *profile, const char *name)
{
    return either(profile_file_find(&profile->credentials, profile->name, name),
                  profile_file_find(&profile->config, profile->section, name));
}

static bool is_one_word(const char *text)
{
    for (; *text; text++) {
        if (!isgraph((unsigned char)*text)) {
            return false;
        }
    }
    return true;
}

static bool is_made_of(const char *text, const char *punctuation)
{
    for (; *text; text++) {
        if (!isalnum((unsigned char)*text) && !strchr(punctuation, *text)) {
            return false;
        }
    }
    return true;
}

/* These two return whether the source has a key. Keys from two sources are never mixed. */
static bool take_keys_from_variables(S3Settings *settings)
{
    if (!variable("AWS_ACCESS_KEY_ID") && !variable("AWS_SECRET_ACCESS_KEY")) {
        return false;
    }
    settings->key_id = text_copy_optional(variable("AWS_ACCESS_KEY_ID"));
    settings->secret_key = text_copy_optional(variable("AWS_SECRET_ACCESS_KEY"));
    settings->token = text_copy_optional(variable("AWS_SESSION_TOKEN"));
    return true;
}

static bool take_keys_from_file(S3Settings *settings, const ProfileFile *file, const char *section)
{
    const char *key_id = profile_file_find(file, section, "aws_access_key_id");
    const char *secret_key = profile_file_find(file, section, "aws_secret_access_key");
    if (!key_id && !secret_key) {
        return false;
    }
    settings->key_id = text_copy_optional(key_id);
    settings->secret_key = text_copy_optional(secret_key);
    settings->token = text_copy_optional(profile_file_find(file, section, "aws_session_token"));
    return true;
}

static int refuse_source(const Profile *profile, const char *name, Error *error)
{
    if (!profile_value(profile, name)) {
        return 0;
    }
    return fail(error, "the AWS profile %s uses %s, and Cordon reads only keys; " EXPORT_ADVICE,
                profile->name, name);
}

/* In the order of AWS's tools. To pass over a source would be to act as someone else than they. */
static int find_keys(S3Settings *settings, const Profile *profile, Error *error)
{
    if (take_keys_from_variables(settings)) {
        return 0;
    }
    if (variable("AWS_WEB_IDENTITY_TOKEN_FILE")) {
        return fail(error, "AWS_WEB_IDENTITY_TOKEN_FILE is set, and Cordon reads only "
                           "keys; " EXPORT_ADVICE);
    }
    if (refuse_source(profile, "role_arn", error) < 0 ||
        refuse_source(profile, "sso_session", error) < 0 ||
        refuse_source(profile, "sso_start_url", error) < 0) {
        return -1;
    }
    if (take_keys_from_file(settings, &profile->credentials, profile->name)) {
        return 0;
    }
    if (refuse_source(profile, "login_session", error) < 0 ||
        refuse_source(profile, "credential_process", error) < 0) {
        return -1;
    }
    if (take_keys_from_file(settings, &profile->config, profile->section)) {
        return 0;
    }
    return fail(error, "there are no credentials for S3; set AWS_ACCESS_KEY_ID and "
                       "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or " EXPORT_ADVICE);
}

static int load_keys(S3Settings *settings, const Profile *profile, Error *error)
{
    if (find_keys(settings, profile, error) < 0) {
        return -1;
    }
    if (!settings->key_id || !settings->secret_key) {
        return fail(error, "the credentials for S3 lack %s",
                    settings->key_id ? "AWS_SECRET_ACCESS_KEY" : "AWS_ACCESS_KEY_ID");
    }
    if (!is_one_word(settings->key_id) || !is_one_word(either(settings->token, ""))) {
        return fail(error, "AWS_ACCESS_KEY_ID or AWS_SESSION_TOKEN holds a space, a line break or "
                           "a character that is not ASCII");
    }
    return 0;
}

static int load_region(S3Settings *settings, const Profile *profile, Error *error)
{
    const char *region = either(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"));
    region = either(region, either(profile_value(profile, "region"), DEFAULT_REGION));
    if (!is_made_of(region, "-_")) {
        return fail(error, "'%s' is not the name of a region; set AWS_REGION", region);
    }
    settings->region = text_copy(region);
    return 0;
}

static bool is_switched_on(const char *from_variable, const char *from_profile)
{
    return strcasecmp(either(from_variable, either(from_profile, "")), "true") == 0;
}

static int find_endpoint(const Profile *profile, const char **url, Error *error)
{
    if (is_switched_on(variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                       profile_value(profile, "ignore_configured_endpoint_urls"))) {
        return 0;
    }

    *url = either(variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"));
    const char *services = profile_value(profile, "services");
    if (!*url && services) {
        AUTO_FREE char *section = text_format("services %s", services);
        if (!profile_file_has(&profile->config, section)) {
            return fail(error, "the AWS profile %s needs a section [%s]", profile->name, section);
        }
        *url = profile_file_find(&profile->config, section, "s3.endpoint_url");
    }
    *url = either(*url, profile_value(profile, "endpoint_url"));
    return 0;
}

static void choose_among_aws(S3Settings *settings, const Profile *profile)
{
    settings->is_fips = is_switched_on(variable("AWS_USE_FIPS_ENDPOINT"),
                                       profile_value(profile, "use_fips_endpoint"));
    settings->is_dual_stack = is_switched_on(variable("AWS_USE_DUALSTACK_ENDPOINT"),
                                             profile_value(profile, "use_dualstack_endpoint"));
}

static int load_endpoint(S3Settings *settings, const Profile *profile, Error *error)
{
    const char *url = NULL;
    if (find_endpoint(profile, &url, error) < 0) {
        return -1;
    }
    if (!url) {
        choose_among_aws(settings, profile);
        return 0;
    }

    const char *secure = text_after(url, "https://");
    const char *authority = either(secure, either(text_after(url, "http://"), ""));
    const char *path = strchrnul(authority, '/');
    Host host;
    uint16_t port = 0;
    if (!authority_parse(authority, (size_t)(path - authority), &host, &port) ||
        !is_made_of(path, "/-._~")) {
        return fail(error, "the S3 endpoint (AWS_ENDPOINT_URL) must be of the form "
                           "http[s]://HOST[:PORT][/PATH]");
    }

    size_t length = strlen(path);
    while (length > 0 && path[length - 1] == '/') {
        length--;
    }
    bool is_usual_port = port == (secure ? HTTPS_PORT : HTTP_PORT);
    settings->endpoint =
        text_format("%s://%s%.*s", secure ? "https" : "http",
                    authority_format(&host, is_usual_port ? 0 : port).text, (int)length, path);
    return 0;
}

static int load_ca_bundle(S3Settings *settings, const Profile *profile, Error *error)
{
    const char *path = either(variable("AWS_CA_BUNDLE"), profile_value(profile, "ca_bundle"));
    if (!path) {
        return 0;
    }

    settings->ca_bundle = realpath(path, NULL);
    if (!settings->ca_bundle || access(settings->ca_bundle, R_OK) < 0) {
        return fail_errno(error, "cannot read the CA file %s (AWS_CA_BUNDLE)", path);
    }
    return 0;
}

static int load_attempts(S3Settings *settings, const Profile *profile, Error *error)
{
    const char *text = either(variable("AWS_MAX_ATTEMPTS"), profile_value(profile, "max_attempts"));
    char *end = NULL;
    unsigned long attempts = text ? strtoul(text, &end, 10) : DEFAULT_ATTEMPTS;
    if ((end && *end) || attempts < 1 || attempts > MOST_ATTEMPTS) {
        return fail(error, "AWS_MAX_ATTEMPTS must be a number from 1 to %d", MOST_ATTEMPTS);
    }
    settings->attempts = (uint32_t)attempts;
    return 0;
}

static int load_patience(S3Settings *settings, Error *error)
{
    const char *text = variable("CORDON_S3_TIMEOUT");
    settings->patience = DEFAULT_PATIENCE;
    if (text && parse_duration(text, &settings->patience, error) < 0) {
        return fail_within(error, "CORDON_S3_TIMEOUT");
    }
    if (settings->patience < SECOND || settings->patience > DAY) {
        return fail(error, "CORDON_S3_TIMEOUT must be from 1s to 1d");
    }
    return 0;
}

int s3_settings_load(S3Settings *settings, Error *error)
{
    CLEANUP(profile_done) Profile profile = {0};
    if (profile_load(&profile, error) < 0 || load_keys(settings, &profile, error) < 0 ||
        load_region(settings, &profile, error) < 0 ||
        load_endpoint(settings, &profile, error) < 0 ||
        load_ca_bundle(settings, &profile, error) < 0 ||
        load_attempts(settings, &profile, error) < 0) {
        return -1;
    }
    return load_patience(settings, error);
}

void s3_settings_done(S3Settings *settings)
{
    free(settings->key_id);
    free(settings->secret_key);
    free(settings->token);
    free(settings->region);
    free(settings->endpoint);
    free(settings->ca_bundle);
    *settings = (S3Settings){0};
}
