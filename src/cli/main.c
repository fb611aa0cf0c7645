#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/escape.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "named/warden.h"
#include "upkeep/expiry.h"

static const struct {
    const char *name;
    int (*run)(Arguments *arguments);
    const char *help;
} COMMANDS[] = {
    {"run", command_run, HELP_RUN},
    {"agent", command_agent, HELP_AGENT},
    {"diff", command_diff, HELP_DIFF},
    {"apply", command_apply, HELP_APPLY},
    {"discard", command_discard, HELP_DISCARD},
    {"export", command_export, HELP_EXPORT},
    {"artifact", command_artifact, HELP_ARTIFACT},
    {"init", command_init, HELP_INIT},
    {"trust", command_trust, HELP_TRUST},
    {"policy", command_policy, HELP_POLICY},
    {"secret", command_secret, HELP_SECRET},
    {"audit", command_audit, HELP_AUDIT},
    {"trace", command_trace, HELP_TRACE},
    {"impact", command_impact, HELP_IMPACT},
    {"doctor", command_doctor, HELP_DOCTOR},
    {"create", command_create, HELP_CREATE},
    {"exec", command_exec, HELP_EXEC},
    {"put", command_put, HELP_PUT},
    {"fork", command_fork, HELP_FORK},
    {"ls", command_ls, HELP_LS},
    {"inspect", command_inspect, HELP_INSPECT},
    {"pause", command_pause, HELP_PAUSE},
    {"resume", command_resume, HELP_RESUME},
    {"refresh", command_refresh, HELP_REFRESH},
    {"stop", command_stop, HELP_STOP},
    {"rm", command_rm, HELP_RM},
    {"snapshot", command_snapshot, HELP_SNAPSHOT},
    {"volume", command_volume, HELP_VOLUME},
    {"image", command_image, HELP_IMAGE},
    {"microvm", command_microvm, HELP_MICROVM},
    {"gc", command_gc, HELP_GC},
    {"gate", command_gate, HELP_GATE},
    {"approvals", command_approvals, HELP_APPROVALS},
    {"approve", command_approve, HELP_APPROVE},
    {"deny", command_deny, HELP_DENY},
    {"quarantine", command_quarantine, HELP_QUARANTINE},
    {"mcp", command_mcp, HELP_MCP},
    {"serve", command_serve, HELP_SERVE},
    {"key", command_key, HELP_KEY},
    {"tenant", command_tenant, HELP_TENANT},
    {"environment", command_environment, HELP_ENVIRONMENT},
    {"worker", command_worker, HELP_WORKER},
    {"broker", command_broker, HELP_BROKER},
    {"backup", command_backup, HELP_BACKUP},
    {"restore", command_restore, HELP_RESTORE},
};

/* Otherwise the database could become descriptor 1, and be handed to a command as its output. */
static void open_missing_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) != stream) {
            abort();
        }
    }
}

static int refuse_unknown(const char *name)
{
    Nearest nearest = {.word = name};
    for (size_t i = 0; i < LENGTH(COMMANDS); i++) {
        nearest_offer(&nearest, COMMANDS[i].name);
    }
    if (nearest.distance <= 2) {
        notice("unknown command '%.100s'; did you mean '%s'?", name, nearest.best);
    } else {
        notice("unknown command '%.100s'; see: cordon --help", name);
    }
    return EXIT_WRONG_USAGE;
}

static int dispatch(char **words)
{
    bool wants_help = text_equals(*words, "help");
    const char *name = wants_help && words[1] ? words[1] : *words;
    if (text_equals(name, "help") || text_equals(name, "--help") || text_equals(name, "-h")) {
        fputs(HELP_MAIN, stdout);
        return EXIT_SUCCESS;
    }
    if (text_equals(name, "--version") || text_equals(name, "version")) {
        puts("cordon " CORDON_VERSION);
        return EXIT_SUCCESS;
    }

    for (size_t i = 0; i < LENGTH(COMMANDS); i++) {
        if (text_equals(name, COMMANDS[i].name)) {
            Arguments arguments = {name, COMMANDS[i].help, words + 1};
            arguments_offer_help(&arguments, wants_help ? "--help" : "");
            return COMMANDS[i].run(&arguments);
        }
    }
    if (text_equals(*words, WARDEN_WORD)) {
        return command_warden(&(Arguments){name, "", words + 1});
    }
    return refuse_unknown(name);
}

int main(int count, char **words)
{
    open_missing_streams();
    if (count < 2) {
        fputs(HELP_MAIN, stderr);
        return EXIT_WRONG_USAGE;
    }

    /* These would end or stop Cordon halfway; each failed write is seen where it is made. */
    ignore_write_signals();
    signal(SIGTTIN, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    /* If a caller left this ignored, children could not be waited for. */
    signal(SIGCHLD, SIG_DFL);

    int status = dispatch(words + 1);
    if (!text_equals(words[1], "gc") && !text_equals(words[1], WARDEN_WORD)) {
        expiry_arrange();
    }
    if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE) {
        notice("cannot write the output: %s", strerror(errno));
        return status == EXIT_SUCCESS ? EXIT_FAILURE : status;
    }
    return status;
}
