/* cordon-notify. It announces one question, which approvals/herald.c gives it on standard input. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "approvals/herald.h"
#include "approvals/notifier/webhook.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "db/audit.h"
#include "policy/programs.h"

#define LEAST_PATIENCE (10 * SECOND)

typedef struct {
    json_t *herald;
    json_t *question;
    json_t *full; /* these two have a `question` and its `description` */
    json_t *brief;
} Announcement;

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static void record_failure(const json_t *question, const char *key, const Error *failure)
{
    AUTO_STATE State state = {0};
    SandboxId sandbox;
    const char *id = text_of(question, "sandbox");
    AUTO_JSON json_t *detail = json_pack("{so}", "reason", json_from_text(failure->message));
    AuditEvent event = {
        .caller = &(Caller){text_of(question, "caller"), text_of(question, "user"),
                            text_of(question, "agent"), text_of(question, "task")},
        .sandbox = id && sandbox_id_parse(id, &sandbox) ? &sandbox : NULL,
        .action = "approval.notify",
        .target = text_of(question, "id"),
        .decision = {.verdict = VERDICT_DENY, .rule = key},
        .detail = detail,
    };
    Error ignored;
    if (state_open(&state, &ignored) == 0) {
        audit_append(&state, &event, &ignored);
    }
}

/* Chat services and desktop notifications read these three as markup. */
static char *without_markup(const char *text)
{
    Buffer plain = {0};
    for (; *text; text++) {
        if (*text == '&') {
            buffer_add_text(&plain, "&amp;");
        } else if (*text == '<' || *text == '>') {
            buffer_add_text(&plain, *text == '<' ? "&lt;" : "&gt;");
        } else {
            buffer_add_char(&plain, *text);
        }
    }
    return buffer_take(&plain);
}

static char *make_body(const json_t *portrait)
{
    json_t *question = json_object_get(portrait, "question");
    const char *id = text_of(question, "id");
    AUTO_FREE char *description = without_markup(text_of(portrait, "description"));
    AUTO_FREE char *text = text_format(
        "Cordon needs an approval:\n%sAnswer with: cordon approve %s, or cordon deny %s",
        description, id, id);
    AUTO_JSON json_t *body =
        json_pack("{sssbsO}", "text", text, "mrkdwn", false, "question", question);
    return json_dumps(body, JSON_COMPACT | JSON_ENSURE_ASCII);
}

static int check_trust(const json_t *herald, Error *error)
{
    const json_t *paths = json_object_get(herald, "code");
    AUTO_LIST List code = {0};
    for (size_t i = 0; i < json_array_size(paths); i++) {
        list_add(&code, json_string_value(json_array_get(paths, i)));
    }
    if (paths && !text_equals(programs_digest(&code).text, text_of(herald, "digest"))) {
        return fail(error, "a program that the policy names has changed since it was trusted");
    }
    return 0;
}

/* What the sandbox chose goes in on standard input, and is never part of the line of shell. */
static pid_t start_command(const Announcement *announcement, const char *body, Error *error)
{
    const json_t *herald = announcement->herald;
    AUTO_CLOSE int input = memfd_create("question", MFD_CLOEXEC);
    if (input < 0 || dprintf(input, "%s\n", body) < 0 || lseek(input, 0, SEEK_SET) < 0) {
        return fail_errno(error, "cannot write the question down");
    }
    setenv("PATH", text_of(herald, "path"), true);
    setenv("CORDON_QUESTION", text_of(announcement->question, "id"), true);
    Helper shell = {
        .arguments = (const char *const[]){"sh", "-c", text_of(herald, "notify"), NULL},
        .environment = (const char *const *)environ,
        .directory = text_of(herald, "directory"),
        .input = input,
        .output = -1,
        .errors = -1,
        .is_detached = true,
    };
    return check_trust(herald, error) < 0 ? -1 : helper_start(&shell, error);
}

/* It may show a dialog and answer by itself, so it has as long as the question does. */
static int finish_command(const json_t *herald, pid_t pid, Error *error)
{
    AUTO_CLOSE int process = process_open(pid);
    if (!wait_readable(process, MAX(LEAST_PATIENCE, herald_timeout(herald)))) {
        kill(-pid, SIGKILL);
        return fail(error, "it outlasted the question, and was ended");
    }
    int status = process_wait(pid);
    return status == 0 ? 0 : fail(error, "it ended with status %d", status);
}

static void announce(const Announcement *announcement)
{
    const json_t *herald = announcement->herald;
    AUTO_FREE char *body = make_body(announcement->full);
    AUTO_FREE char *brief = make_body(announcement->brief);
    Error of_command;
    Error of_webhook;
    pid_t pid = text_of(herald, "notify") ? start_command(announcement, body, &of_command) : 0;

    const char *url = text_of(herald, "webhook");
    if (url && webhook_post(url, brief, &of_webhook) < 0) {
        record_failure(announcement->question, "approvals.webhook", &of_webhook);
    }
    if (pid < 0 || (pid > 0 && finish_command(herald, pid, &of_command) < 0)) {
        record_failure(announcement->question, "approvals.notify", &of_command);
    }
}

int main(void)
{
    ignore_write_signals();

    AUTO_JSON json_t *orders = isatty(STDIN_FILENO) ? NULL : json_loadf(stdin, 0, NULL);
    Announcement announcement = {0};
    if (!orders || json_unpack(orders, "{sososo}", "herald", &announcement.herald, "full",
                               &announcement.full, "brief", &announcement.brief) < 0) {
        fputs(NOTIFIER_PROGRAM " is started by cordon, for one question\n", stderr);
        return EXIT_FAILURE;
    }

    /* Whoever asks waits only for this parent. */
    close_all_but((const int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, 3);
    pid_t child = fork();
    if (child != 0) {
        _exit(child < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
    }

    announcement.question = json_object_get(announcement.full, "question");
    announce(&announcement);
    return EXIT_SUCCESS;
}
