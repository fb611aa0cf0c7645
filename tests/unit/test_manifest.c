#include "support.h"

#include <string.h>

#include "base/units.h"
#include "kubernetes/runner/manifest.h"

#define WORKER "spec containers 0 "

static json_t *make(const char *more, PodSize size, const char *ca)
{
    AUTO_BUFFER Buffer text = {0};
    buffer_format(&text, "namespace: boxes\nimage: cordon:1\nserver: https://s.example\n%s", more);
    AUTO_KUBERNETES_SETTINGS KubernetesSettings settings = {0};
    Error error;
    assert_succeeds(kubernetes_settings_parse(&settings, "/pods.yaml", &text, &error), &error);
    return manifest_make(&settings, &(PodOrder){"ci", "site", "abc", "the-key", ca, size});
}

/* `path` has keys and positions, with spaces between. In `expected`, ' stands for ". */
static void expect_at(const json_t *value, const char *path, const char *expected)
{
    AUTO_LIST List steps = list_split(path, ' ');
    for (size_t i = 0; i < steps.count; i++) {
        value = json_is_array(value) ? json_array_get(value, strtoul(steps.items[i], NULL, 10))
                                     : json_object_get(value, steps.items[i]);
    }
    AUTO_FREE char *text =
        value ? json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY) : text_copy("absent");
    for (char *quote = text; (quote = strchr(quote, '"'));) {
        *quote = '\'';
    }
    assert_string_equal(text, expected);
}

TEST(the_default_pod_has_no_rights)
{
    AUTO_JSON json_t *pod = make("", (PodSize){.memory = GIB, .disk = GIB}, NULL);

    expect_at(pod, WORKER "securityContext",
              "{'runAsNonRoot':true,'runAsUser':1000,'runAsGroup':1000,"
              "'allowPrivilegeEscalation':false,'readOnlyRootFilesystem':true,"
              "'capabilities':{'drop':['ALL']},'seccompProfile':{'type':'RuntimeDefault'}}");
    expect_at(pod, "spec automountServiceAccountToken", "false");
    expect_at(pod, "spec enableServiceLinks", "false");
    expect_at(pod, "spec restartPolicy", "'Never'");
    expect_at(pod, "spec hostUsers", "absent");
    expect_at(pod, "spec volumes",
              "[{'name':'state','emptyDir':{}},{'name':'tmp','emptyDir':{}},"
              "{'name':'var-tmp','emptyDir':{}}]");
    expect_at(pod, WORKER "ports", "absent");
}

TEST(the_key_is_in_one_variable_and_nowhere_else)
{
    AUTO_JSON json_t *pod = make("", (PodSize){.memory = GIB, .disk = GIB}, "PEM");
    AUTO_FREE char *text = json_dumps(pod, JSON_COMPACT);

    expect_at(pod, WORKER "env 2", "{'name':'CORDON_WORKER_KEY','value':'the-key'}");
    assert_null(strstr(strstr(text, "the-key") + 1, "the-key"));
    expect_at(pod, "metadata annotations", "{'cordon/server-ca':'PEM'}");
    expect_at(pod, WORKER "command",
              "['cordon','worker','--server','https://s.example','--once','--isolation','landlock',"
              "'--ca','/run/cordon-server/ca.pem']");
}

TEST(limits_become_resources)
{
    AUTO_JSON json_t *plain = make("gpus: 2", (PodSize){.memory = GIB, .disk = GIB}, NULL);
    AUTO_JSON json_t *large =
        make("gpus: 2\nworker_memory: 1G",
             (PodSize){.memory = GIB, .disk = GIB, .cpus = 1.5, .has_gpu = true}, NULL);

    expect_at(plain, WORKER "resources",
              "{'requests':{'memory':'1140850688','ephemeral-storage':'1073741824','cpu':'250m'},"
              "'limits':{'memory':'1140850688','ephemeral-storage':'4563402752'}}");
    expect_at(large, WORKER "resources requests cpu", "'1500m'");
    expect_at(large, WORKER "resources limits",
              "{'memory':'2147483648','ephemeral-storage':'4563402752','cpu':'1500m',"
              "'nvidia.com/gpu':'2'}");
}

TEST(the_deadline_leaves_a_whole_life_after_the_longest_wait)
{
    AUTO_JSON json_t *pod =
        make("longest_life: 1h\npool: {longest_wait: 1500ms}", (PodSize){0}, NULL);

    expect_at(pod, "spec activeDeadlineSeconds", "3602");
}

TEST(the_namespace_tier_loosens_only_what_it_needs)
{
    AUTO_JSON json_t *open = make("isolation: namespace", (PodSize){0}, NULL);
    AUTO_JSON json_t *profiled =
        make("isolation: namespace\nseccomp_profile: c.json", (PodSize){0}, NULL);

    expect_at(open, "spec hostUsers", "false");
    expect_at(open, WORKER "securityContext procMount", "'Unmasked'");
    expect_at(open, WORKER "securityContext seccompProfile", "{'type':'Unconfined'}");
    expect_at(open, WORKER "securityContext capabilities", "{'drop':['ALL']}");
    expect_at(open, WORKER "securityContext runAsNonRoot", "true");
    expect_at(profiled, WORKER "securityContext seccompProfile",
              "{'type':'Localhost','localhostProfile':'c.json'}");
}

TEST(the_operators_choices_are_passed_on)
{
    AUTO_JSON json_t *pod =
        make("runtime_class: kata\nnode_selector: {pool: boxes}\n"
             "tolerations: [{key: k, effect: NoExecute, tolerationSeconds: 5}]\n"
             "image_pull_secrets: [one]\nlabels: {team: red}",
             (PodSize){0}, NULL);
    manifest_set_owner(pod, "anchor", "123");

    expect_at(pod, "spec runtimeClassName", "'kata'");
    expect_at(pod, "spec nodeSelector", "{'pool':'boxes'}");
    expect_at(pod, "spec tolerations", "[{'key':'k','effect':'NoExecute','tolerationSeconds':5}]");
    expect_at(pod, "spec imagePullSecrets", "[{'name':'one'}]");
    expect_at(pod, "metadata labels",
              "{'team':'red','app.kubernetes.io/managed-by':'cordon','cordon/installation':'site',"
              "'cordon/role':'sandbox','cordon/worker':'abc','cordon/environment':'ci'}");
    expect_at(pod, "metadata ownerReferences",
              "[{'apiVersion':'v1','kind':'ConfigMap','name':'anchor','uid':'123'}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_pod_has_no_rights),
        cmocka_unit_test(the_key_is_in_one_variable_and_nowhere_else),
        cmocka_unit_test(limits_become_resources),
        cmocka_unit_test(the_deadline_leaves_a_whole_life_after_the_longest_wait),
        cmocka_unit_test(the_namespace_tier_loosens_only_what_it_needs),
        cmocka_unit_test(the_operators_choices_are_passed_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
