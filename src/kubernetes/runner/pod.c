#include "kubernetes/runner/pod.h"

#include <string.h>

#include "base/escape.h"
#include "base/text.h"
#include "kubernetes/values.h"

enum { MOST_WORDS_SIZE = 600 };

void pod_done(Pod *pod)
{
    free(pod->name);
    free(pod->uid);
    free(pod->reason);
    *pod = (Pod){0};
}

/* A worker chooses its Pod's last words. To refuse a NUL there would spoil every list of Pods. */
json_t *cluster_parse(const char *text, size_t length)
{
    return json_loadb(text, length, JSON_ALLOW_NUL, NULL);
}

const char *cluster_field(const json_t *object, const char *field)
{
    const char *text = json_string_value(json_object_get(object, field));
    return text ? text : "";
}

char *cluster_words(const char *text)
{
    AUTO_BUFFER Buffer words = {0};
    size_t left = strlen(text);
    while (left > 0 && strchr(" \n", text[left - 1])) {
        left--;
    }
    while (left > 0 && words.size < MOST_WORDS_SIZE) {
        size_t size = utf8_character_size(text, left);
        size = size ? size : 1;
        escape_into(&words, text[0] == '\n' ? " " : text, size, "");
        text += size;
        left -= size;
    }
    buffer_add_text(&words, left > 0 ? "..." : "");
    return buffer_take(&words);
}

const char *pod_name_of(const json_t *object)
{
    return cluster_field(json_object_get(object, "metadata"), "name");
}

bool pod_belongs(const json_t *object, const char *site)
{
    const json_t *labels = json_object_get(json_object_get(object, "metadata"), "labels");
    Error ignored;
    return text_equals(cluster_field(labels, SITE_LABEL), site) &&
           check_kubernetes_name(pod_name_of(object), &ignored) == 0;
}

bool pod_is_over(const Pod *pod)
{
    return pod->stage == POD_FAILED || pod->stage == POD_REMOVED;
}

/* Always true, so that each of the judges below can end in it. */
static bool conclude(Pod *pod, PodStage stage, const char *what, const char *words)
{
    AUTO_FREE char *shown = cluster_words(words);
    free(pod->reason);
    pod->reason = text_format("the Pod %s %s%s%s", pod->name, what, shown[0] ? ": " : "", shown);
    pod->stage = stage;
    return true;
}

static bool conclude_from(Pod *pod, PodStage stage, const char *what, const json_t *cause)
{
    const char *reason = cluster_field(cause, "reason");
    const char *message = cluster_field(cause, "message");
    AUTO_FREE char *words =
        text_format("%s%s%s", reason, reason[0] && message[0] ? ": " : "", message);
    return conclude(pod, stage, what, words);
}

static const json_t *find_by(const json_t *items, const char *field, const char *value)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        if (text_equals(cluster_field(json_array_get(items, i), field), value)) {
            return json_array_get(items, i);
        }
    }
    return NULL;
}

static const json_t *find_condition(const json_t *status, const char *type, const char *value)
{
    const json_t *condition = find_by(json_object_get(status, "conditions"), "type", type);
    return text_equals(cluster_field(condition, "status"), value) ? condition : NULL;
}

/* An admission webhook may have added other containers. */
static const json_t *find_state(const json_t *status, const char *state)
{
    const json_t *worker = find_by(json_object_get(status, "containerStatuses"), "name", "worker");
    return json_object_get(json_object_get(worker, "state"), state);
}

/*
 * The kubelet may refuse what the scheduler sent it, as when it still counts a Pod that has just
 * ended, or is shutting down. The next Pod can fare better.
 */
static bool is_turned_away(const char *reason)
{
    static const char *const reasons[] = {
        "NodeAffinity", "NodeShutdown", "Preempting", "Terminated", "UnexpectedAdmissionError",
    };

    for (size_t i = 0; i < LENGTH(reasons); i++) {
        if (text_equals(reason, reasons[i])) {
            return true;
        }
    }
    return text_after(reason, "OutOf") != NULL;
}

static bool judge_removal(Pod *pod, const json_t *status, bool is_deleted)
{
    const char *reason = cluster_field(status, "reason");
    const json_t *disruption = find_condition(status, "DisruptionTarget", "True");
    if (text_equals(reason, "DeadlineExceeded")) {
        return conclude(pod, POD_REMOVED, "reached its deadline, which longest_life sets", "");
    }
    if (text_equals(reason, "Evicted")) {
        return conclude(pod, POD_REMOVED, "was evicted", cluster_field(status, "message"));
    }
    if (is_turned_away(reason)) {
        return conclude_from(pod, POD_REMOVED, "was turned away by its node", status);
    }
    /* The condition alone is only an intention, which may be called off. */
    if (disruption && (is_deleted || find_state(status, "terminated"))) {
        return conclude_from(pod, POD_REMOVED, "was evicted", disruption);
    }
    return is_deleted && conclude(pod, POD_REMOVED, "was deleted", "");
}

static bool judge_end(Pod *pod, const json_t *status)
{
    const json_t *end = find_state(status, "terminated");
    const char *reason = cluster_field(end, "reason");
    const char *phase = cluster_field(status, "phase");
    if (text_equals(reason, "OOMKilled")) {
        return conclude(pod, POD_FAILED, "ran out of memory", reason);
    }
    if (text_equals(reason, "Error") || text_equals(reason, "Completed")) {
        AUTO_FREE char *what = text_format("ended with status %lld",
                                           json_integer_value(json_object_get(end, "exitCode")));
        return conclude(pod, POD_FAILED, what, cluster_field(end, "message"));
    }
    if (end || text_equals(phase, "Failed") || text_equals(phase, "Succeeded")) {
        bool has_own_reason = cluster_field(status, "reason")[0];
        return conclude_from(pod, POD_FAILED, "failed", end && !has_own_reason ? end : status);
    }
    return false;
}

/* The kubelet gives one reason for every failure of a pull, so only the registry's words tell. */
static bool is_pull_hopeless(const json_t *wait)
{
    static const char *const signs[] = {
        "not found",    "manifest unknown", "name unknown",
        "unauthorized", "access denied",    "no match for platform",
    };

    for (size_t i = 0; i < LENGTH(signs); i++) {
        if (strcasestr(cluster_field(wait, "message"), signs[i])) {
            return true;
        }
    }
    return text_equals(cluster_field(wait, "reason"), "InvalidImageName") ||
           text_equals(cluster_field(wait, "reason"), "ErrImageNeverPull");
}

static bool judge_wait(Pod *pod, const json_t *status)
{
    const json_t *unscheduled = find_condition(status, "PodScheduled", "False");
    const json_t *wait = find_state(status, "waiting");
    const char *reason = cluster_field(wait, "reason");
    if (unscheduled) {
        return conclude_from(pod, POD_HINDERED, "has no node", unscheduled);
    }
    if (text_equals(reason, "SignatureValidationFailed")) {
        return conclude_from(pod, POD_FAILED, "cannot get its image", wait);
    }
    if (strstr(reason, "Image") || text_equals(reason, "RegistryUnavailable")) {
        PodStage stage = is_pull_hopeless(wait) ? POD_FAILED : POD_HINDERED;
        return conclude_from(pod, stage, "cannot get its image", wait);
    }
    if (text_ends_with(reason, "Error")) {
        return conclude_from(pod, POD_FAILED, "cannot start its container", wait);
    }
    /* Why that is so is only in events, which the runner has no right to read. */
    if (wait && find_condition(status, "PodReadyToStartContainers", "False")) {
        return conclude(pod, POD_STARTING,
                        "waits for its node to set up its runtime, network and volumes; "
                        "`kubectl describe pod` shows what holds that up",
                        "");
    }
    return false;
}

static void judge(Pod *pod, const json_t *status, bool is_deleted)
{
    if (judge_removal(pod, status, is_deleted) || judge_end(pod, status) ||
        judge_wait(pod, status)) {
        return;
    }
    if (find_state(status, "running")) {
        conclude(pod, POD_RUNNING, "runs, but its worker has not reached the server", "");
    } else {
        conclude(pod, POD_STARTING, "is still starting", "");
    }
}

void pod_note_leaving(Pod *pod)
{
    if (!pod_is_over(pod)) {
        judge(pod, NULL, true);
    }
    pod->left_since = pod->is_leaving ? pod->left_since : clock_steady();
    pod->is_leaving = true;
}

void pod_update(Pod *pod, const json_t *object)
{
    const json_t *metadata = json_object_get(object, "metadata");
    bool is_deleted = cluster_field(metadata, "deletionTimestamp")[0];
    if (cluster_field(metadata, "uid")[0]) {
        text_replace(&pod->uid, cluster_field(metadata, "uid"));
    }
    if (!pod_is_over(pod)) {
        judge(pod, json_object_get(object, "status"), is_deleted);
    }
    if (is_deleted) {
        pod_note_leaving(pod);
    }
    pod->seen = clock_steady();
}
