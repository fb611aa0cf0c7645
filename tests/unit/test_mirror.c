#include "support.h"

#include <string.h>

#include "kubernetes/runner/mirror.h"

/* In all of these, ' stands for ". */
#define METADATA(name, uid, more)                                                                  \
    "'metadata':{'name':'" name "','uid':'" uid "','resourceVersion':'7'," more                    \
    "'labels':{'cordon/installation':'site'}}"
#define POD(name) "{" METADATA(name, "u", "") "}"
#define EVENT(type, object) "{'type':'" type "','object':" object "}\n"
#define STATE(state) "'containerStatuses':[{'name':'worker','state':{" state "}}]"
#define WAITING(reason, message) STATE("'waiting':{'reason':'" reason "','message':'" message "'}")
#define DISRUPTED "'conditions':[{'type':'DisruptionTarget','status':'True','reason':'Preemption'}]"
#define AUTO_MIRROR CLEANUP(mirror_done)

static char *requote(const char *text)
{
    char *copy = text_copy(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    return copy;
}

static json_t *load(const char *text)
{
    AUTO_FREE char *copy = requote(text);
    json_t *value = json_loads(copy, 0, NULL);
    assert_non_null(value);
    return value;
}

/* A byte at a time, as a network may bring them. */
static int feed(Mirror *mirror, const char *events)
{
    AUTO_FREE char *text = requote(events);
    AUTO_BUFFER Buffer stream = {0};
    Error error;
    for (const char *next = text; *next; next++) {
        buffer_add_char(&stream, *next);
        if (mirror_take_events(mirror, &stream, &error) < 0) {
            return -1;
        }
    }
    return 0;
}

TEST(a_status_gives_a_stage_and_a_reason)
{
    static const struct {
        const char *status;
        PodStage stage;
        const char *reason;
    } cases[] = {
        {"", POD_STARTING, "the Pod a is still starting"},
        {STATE("'running':{}"), POD_RUNNING, "has not reached the server"},
        {STATE("'running':{}") "," DISRUPTED, POD_RUNNING, "runs"},
        {"'conditions':[{'type':'PodScheduled','status':'False','message':'0/3 nodes'}]",
         POD_HINDERED, "has no node: 0/3 nodes"},
        {WAITING("ContainerCreating", ""), POD_STARTING, "starting"},
        {WAITING("ErrImagePull", "i/o timeout"), POD_HINDERED, "image: ErrImagePull: i/o timeout"},
        {WAITING("ErrImagePull", "x:1: not found"), POD_FAILED, "not found"},
        {WAITING("ErrImageNeverPull", ""), POD_FAILED, "cannot get its image"},
        {WAITING("SignatureValidationFailed", "unsigned"), POD_FAILED, "cannot get its image"},
        {WAITING("CreateContainerError", "no"), POD_FAILED, "cannot start its container"},
        {STATE("'terminated':{'reason':'StartError','message':'no cordon'}"), POD_FAILED,
         "failed: StartError: no cordon"},
        {STATE("'terminated':{'reason':'Error','exitCode':1,'message':'a\\nb\\u001b[2J\\n'}"),
         POD_FAILED, "ended with status 1: a b\\x1b[2J"},
        {STATE("'terminated':{'reason':'OOMKilled'}"), POD_FAILED, "ran out of memory"},
        {STATE("'terminated':{'reason':'Error'}") "," DISRUPTED, POD_REMOVED,
         "evicted: Preemption"},
        {"'phase':'Failed','reason':'Evicted','message':'disk'", POD_REMOVED, "evicted: disk"},
        {"'phase':'Failed','reason':'DeadlineExceeded'", POD_REMOVED, "longest_life"},
        {"'phase':'Failed','reason':'OutOfmemory'", POD_REMOVED, "its node: OutOfmemory"},
        {"'phase':'Failed','reason':'NodeShutdown'", POD_REMOVED, "turned away"},
        {"'phase':'Failed','reason':'AppArmor'", POD_FAILED, "failed: AppArmor"},
        {"'containerStatuses':[{'name':'sidecar','state':{'terminated':{}}}]", POD_STARTING, ""},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        AUTO_FREE char *text = text_format("{'status':{%s}}", cases[i].status);
        AUTO_JSON json_t *object = load(text);
        CLEANUP(pod_done) Pod pod = {.name = text_copy("a")};
        pod_update(&pod, object);

        assert_contains(pod.reason, cases[i].reason);
        assert_int_equal(pod.stage, cases[i].stage);
    }
}

TEST(only_pods_of_the_site_are_kept)
{
    AUTO_MIRROR Mirror mirror = {.site = "site"};
    AUTO_MIRROR Mirror other = {.site = "other"};
    const char *events = EVENT("ADDED", POD("b")) EVENT("ADDED", POD("a"))
        EVENT("ADDED", POD("../x")) EVENT("BOOKMARK", "{'metadata':{'resourceVersion':'9'}}");

    assert_int_equal(feed(&mirror, events), 0);
    assert_int_equal(feed(&other, events), 0);

    assert_int_equal(mirror.count, 2);
    assert_non_null(mirror_find(&mirror, "a"));
    assert_string_equal(mirror.version, "9");
    assert_int_equal(other.count, 0);
}

TEST(an_error_or_noise_calls_for_a_list)
{
    static const char *const endings[] = {EVENT("ERROR", "{'code':410}"), "<html>\n", "{}\n"};
    for (size_t i = 0; i < LENGTH(endings); i++) {
        AUTO_MIRROR Mirror mirror = {.site = "site", .version = text_copy("1")};
        assert_int_equal(feed(&mirror, endings[i]), -1);
        assert_null(mirror.version);
    }
}

TEST(a_late_answer_revives_no_pod_but_a_second_creation_shows)
{
    AUTO_MIRROR Mirror mirror = {.site = "site"};
    AUTO_JSON json_t *answer = load(POD("a"));

    feed(&mirror, EVENT("ADDED", POD("a")) EVENT("DELETED", POD("a")));
    mirror_take_created(&mirror, answer);
    assert_true(mirror.pods[0].is_gone);
    assert_string_equal(mirror.pods[0].reason, "the Pod a was deleted");

    feed(&mirror, EVENT("ADDED", "{" METADATA("a", "another", "") "}"));
    assert_false(mirror.pods[0].is_gone || mirror.pods[0].is_leaving);
}

TEST(a_list_cannot_miss_a_pod_that_was_made_after_it_began)
{
    AUTO_MIRROR Mirror mirror = {.site = "site"};
    AUTO_JSON json_t *page = load("{'kind':'PodList','metadata':{'resourceVersion':'8'}}");
    AUTO_JSON json_t *not_a_page = load("{'kind':'Status','metadata':{}}");
    Error error;
    feed(&mirror, EVENT("ADDED", POD("new")) EVENT("ADDED", POD("old")));
    mirror_find(&mirror, "old")->seen = 1;

    assert_int_equal(mirror_take_page(&mirror, not_a_page, &error), -1);
    assert_succeeds(mirror_take_page(&mirror, page, &error), &error);
    mirror_end_list(&mirror, page, 2);
    mirror_sweep(&mirror, &(List){0});

    assert_int_equal(mirror.count, 1);
    assert_string_equal(mirror.pods[0].name, "new");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_status_gives_a_stage_and_a_reason),
        cmocka_unit_test(only_pods_of_the_site_are_kept),
        cmocka_unit_test(an_error_or_noise_calls_for_a_list),
        cmocka_unit_test(a_late_answer_revives_no_pod_but_a_second_creation_shows),
        cmocka_unit_test(a_list_cannot_miss_a_pod_that_was_made_after_it_began),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
