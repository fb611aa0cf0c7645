#include "plan/planted.h"

#include <string.h>

#include "base/account.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/placing.h"

static void add_project(List *areas, const char *directory)
{
    AUTO_FREE char *named_home = account_home();
    AUTO_FREE char *home = named_home ? realpath(named_home, NULL) : NULL;
    AUTO_FREE char *place = realpath(directory, NULL);

    bool is_first = true;
    while (place && !text_equals(place, "/") && !(home && path_below(home, place))) {
        AUTO_FREE char *git = path_join(place, ".git");
        if (is_first || access(git, F_OK) == 0) {
            list_add(areas, place);
        }
        AUTO_FREE char *above = path_parent(place);
        text_replace(&place, above);
        is_first = false;
    }
}

List areas_of_policy(const Policy *policy)
{
    List areas = {0};
    add_project(&areas, ".");
    if (policy->file) {
        AUTO_FREE char *directory = path_parent(policy->file);
        add_project(&areas, directory);
    }

    for (size_t i = 0; i < policy->write.count; i++) {
        AUTO_FREE char *real = realpath(policy->write.items[i], NULL);
        if (real) {
            list_add(&areas, real);
        }
    }
    return areas;
}

List areas_of(const Plan *plan)
{
    List areas = areas_of_policy(plan->policy);
    if (plan->workspace) {
        list_add(&areas, plan->workspace);
    }
    if (plan->git.common) {
        list_add(&areas, plan->git.common);
    }
    return areas;
}

static int judge_link(const char *area, const char *link, const char *real, LinkRule rule,
                      Error *error)
{
    if (!path_below(link, area)) {
        return 0;
    }
    bool leads_out = !path_below(real, area);
    if (!leads_out && rule == LINKS_STAY_INSIDE) {
        return 0;
    }
    return fail(error,
                "a link leads it %s %s to %s, and a commit or a sandbox could have made that link; "
                "if you mean that, name it instead",
                leads_out ? "out of" : "within", area, real);
}

int refuse_planted_link(const List *areas, const char *path, const char *real, LinkRule rule,
                        Error *error)
{
    AUTO_LIST List links = {0};
    if (!text_equals(path, real) && list_links_on_the_way(path, &links) < 0) {
        return fail(error, "%s", strerror(errno));
    }
    for (size_t i = 0; i < links.count; i++) {
        for (size_t j = 0; j < areas->count; j++) {
            if (judge_link(areas->items[j], links.items[i], real, rule, error) < 0) {
                return -1;
            }
        }
    }
    return 0;
}

int refuse_closed_directory(const Plan *plan, const char *path, Error *error)
{
    if (access(path, R_OK | X_OK) == 0 || errno != EACCES) {
        return 0;
    }

    AUTO_FREE char *closed = follow_as_far_as_possible(path);
    struct stat status;
    if (stat(closed, &status) < 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
        !mount_is_from_host(layout_find(&plan->layout, closed)) || is_concealed(plan, closed)) {
        return 0;
    }
    return fail(error,
                "cannot look for what to hide in %s, which the sandbox could open; allow it with: "
                "chmod u+rx %s",
                closed, closed);
}
