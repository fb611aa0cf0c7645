#include "policy/decision.h"

#include "base/text.h"

Decision policy_decide(const Policy *policy, const Request *request)
{
    /* A command needs no rule, since the boundary holds it. */
    if (text_equals(request->tool, TOOL_EXEC)) {
        return (Decision){VERDICT_ALLOW, "default"};
    }
    if (text_equals(request->tool, TOOL_APPLY)) {
        bool is_staged = policy->workspace == WORKSPACE_STAGED;
        return (Decision){is_staged ? VERDICT_ALLOW : VERDICT_DENY, "files.workspace"};
    }
    if (text_after(request->tool, "net.")) {
        return (Decision){VERDICT_DENY, "network.mode"};
    }
    return (Decision){VERDICT_DENY, "default"};
}

const char *verdict_name(Verdict verdict)
{
    static const char *const names[] = {
        [VERDICT_DENY] = "deny",
        [VERDICT_ALLOW] = "allow",
        [VERDICT_ASK] = "ask",
    };
    return names[verdict];
}
