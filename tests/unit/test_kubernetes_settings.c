#include "support.h"

#include "base/units.h"
#include "kubernetes/settings.h"

#define LEAST "namespace: boxes\nimage: cordon:1\nserver: https://cordon.example:7433\n"

static int parse(KubernetesSettings *settings, const char *text, Error *error)
{
    AUTO_BUFFER Buffer buffer = {0};
    buffer_add_text(&buffer, text);
    return kubernetes_settings_parse(settings, "/etc/pods.yaml", &buffer, error);
}

static Digest edition_of(const char *text)
{
    AUTO_KUBERNETES_SETTINGS KubernetesSettings settings = {0};
    Error error;
    assert_succeeds(parse(&settings, text, &error), &error);
    return kubernetes_settings_edition(&settings);
}

TEST(a_mistake_is_told_with_its_place)
{
    static const char *const cases[][2] = {
        {LEAST "runtime_clas: x", "4:1: unknown key 'runtime_clas'; the nearest valid key is "
                                  "'runtime_class'"},
        {LEAST "pool: {sise: 1}",
         "4:8: unknown key 'pool.sise'; the nearest valid key is 'pool.size'"},
        {LEAST "tolerations: [{efect: x}]", "4:16: tolerations: unknown key 'efect'; the nearest"},
        {LEAST "tolerations: [{value: x}]", "4:15: tolerations: one without a key needs"},
        {LEAST "tolerations: [{key: k, operator: Exists, value: x}]", "takes no value"},
        {LEAST "tolerations: [{key: k, tolerationSeconds: 5}]", "needs 'effect: NoExecute'"},
        {LEAST "runtime_class: a..b", "'a..b' is not a name"},
        {LEAST "labels: {a-.b/team: x}", "'a-.b/team' is not a name"},
        {LEAST "gpu_resource: memory", "'memory' is not a name such as example.com/gpu"},
        {LEAST "seccomp_profile: /x.json", "below the kubelet's folder"},
        {LEAST "seccomp_profile: a/../../x.json", "below the kubelet's folder"},
        {LEAST "image: again", "pods.yaml:4:1: "},
        {LEAST "pool.size: 1", "4:1: write 'pool.size' as a key inside its section"},
        {LEAST "pool: 3", "4:7: expected 'key: value' lines"},
        {LEAST "isolation: gvisor", "4:12: isolation: 'gvisor' is neither landlock nor namespace"},
        {LEAST "labels: {cordon/role: x}", "4:10: labels: 'cordon/role' is reserved"},
        {LEAST "labels: {team: a b}", "4:16: labels: 'a b' is not"},
        {LEAST "image_pull_secrets: one", "image_pull_secrets: expected a list"},
        {LEAST "image_pull_policy: never", "write 'never' as Never"},
        {LEAST "owner: ../secrets/x", "owner: '../secrets/x' is not a name"},
        {LEAST "longest_life: 0", "longest_life: '0' is not from"},
        {LEAST "version: 2", "this Cordon reads version 1"},
        {LEAST "api: {url: 'http://api.example', token_file: t}", "unencrypted; use https"},
        {LEAST "api: {url: 'https://me:word@api.example'}", "api.url: expected a URL"},
        {LEAST "api: {url: 'https://api.example'}", "api.url needs api.token_file"},
        {LEAST "pool: {size: 101}", "pool.size is more than most_pods"},
        {LEAST "pool: {gpu: true}", "pool.gpu needs gpus"},
        {LEAST "seccomp_profile: x.json", "seccomp_profile has no effect"},
        {"namespace: a/b", "1:12: namespace: 'a/b' is not"},
        {"", "namespace, image and server are all needed"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_KUBERNETES_SETTINGS KubernetesSettings settings = {0};
        Error error;
        assert_int_equal(parse(&settings, cases[i][0], &error), -1);
        assert_contains(error.message, cases[i][1]);
    }
}

TEST(what_is_stored_reads_back_the_same)
{
    AUTO_KUBERNETES_SETTINGS KubernetesSettings first = {0};
    AUTO_KUBERNETES_SETTINGS KubernetesSettings second = {0};
    Error error;
    assert_succeeds(parse(&first,
                          LEAST "server_ca: tls/ca.pem\nowner:\nnode_selector: {disk: 'null'}\n"
                                "tolerations: [{operator: Exists, effect: NoExecute,"
                                " tolerationSeconds: 0}]\n"
                                "pool: {size: 2, memory: 1G, cpus: 0.5}\n",
                          &error),
                    &error);
    assert_succeeds(kubernetes_settings_restore(&second, first.document, &error), &error);

    assert_true(json_equal(first.document, second.document));
    assert_string_equal(second.server_ca, "/etc/tls/ca.pem");
    assert_null(second.owner);
    assert_true(
        pod_size_equals(&second.pool, &(PodSize){ISOLATION_LANDLOCK, GIB, 10 * GIB, 0.5, false}));
}

TEST(only_what_shapes_a_pod_makes_a_new_edition)
{
    Digest plain = edition_of(LEAST);

    assert_string_equal(edition_of("most_pods: 9\npool: {size: 3}\n" LEAST).text, plain.text);
    assert_string_not_equal(edition_of(LEAST "runtime_class: kata").text, plain.text);
    assert_string_not_equal(edition_of(LEAST "pool: {longest_wait: 2h}").text, plain.text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistake_is_told_with_its_place),
        cmocka_unit_test(what_is_stored_reads_back_the_same),
        cmocka_unit_test(only_what_shapes_a_pod_makes_a_new_edition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
