#include "plan/planted.h"

#include <string.h>

#include "base/account.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/placing.h"

void areas_add_project(List *areas, const char *directory)
{
    AUTO_FREE char *named_home = account_home();
    AUTO_FREE char *home = named_home ? realpath(named_home, NULL) : NULL;
    AUTO_FREE char *real = realpath(directory, NULL);
    if (real && !text_equals(real, "/") && !(home && path_below(home, real))) {
        list_add(areas, real);
    }
}

List areas_of(const Plan *plan)
{
    List areas = {0};
    if (plan->workspace) {
        list_add(&areas, plan->workspace);
    } else {
        areas_add_project(&areas, ".");
    }
    if (plan->git.common) {
        list_add(&areas, plan->git.common);
    }
    if (plan->policy->file) {
        AUTO_FREE char *directory = path_parent(plan->policy->file);
        areas_add_project(&areas, directory);
    }

    for (size_t i = 0; i < plan->policy->write.count; i++) {
        AUTO_FREE char *real = realpath(plan->policy->write.items[i], NULL);
        if (real) {
            list_add(&areas, real);
        }
    }
    return areas;
}

static int judge_link(const char *area, const char *link, const char *real, LinkRule rule,
                      Error *error)
{
    if (!path_below(link, area)) {
        return 0;
    }
    if (!path_below(real, area)) {
        return fail(error,
                    "a link leads it out of %s, where a sandbox can write, to %s; if you mean "
                    "that, name it instead",
                    area, real);
    }
    if (rule == LINKS_NONE) {
        return fail(error,
                    "a link in %s, where a sandbox can write, leads it to %s; if you mean that, "
                    "name it instead",
                    area, real);
    }
    return 0;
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
