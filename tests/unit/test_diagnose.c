#include "support.h"

#include "isolation/namespace/diagnose.h"

#define EXPLAIN(number, ...) host_facts_explain(&(HostFacts){__VA_ARGS__}, number)

TEST(apparmor_is_named_with_its_profile)
{
    assert_contains(EXPLAIN(EPERM, .is_restricted_by_apparmor = true), "AppArmor");
    assert_contains(EXPLAIN(EACCES, .is_restricted_by_apparmor = true), "load its profile");
}

TEST(docker_is_named_with_its_options)
{
    assert_contains(EXPLAIN(EPERM, .is_in_container = true), "--security-opt seccomp=unconfined");
    assert_contains(EXPLAIN(ENOSYS, .is_under_seccomp = true), "Docker");
}

/* A container sees its host's AppArmor setting, but a profile inside it would not help. */
TEST(a_container_comes_before_its_hosts_apparmor)
{
    assert_contains(EXPLAIN(EPERM, .is_in_container = true, .is_restricted_by_apparmor = true,
                            .is_under_seccomp = true),
                    "this container");
}

TEST(a_chroot_comes_before_the_container_around_it)
{
    assert_contains(EXPLAIN(EPERM, .is_in_chroot = true, .is_in_container = true), "chroot");
}

TEST(wsl_is_told_to_convert_or_update)
{
    assert_contains(EXPLAIN(EINVAL, .is_wsl_1 = true, .is_kernel_too_old = true),
                    "wsl --set-version");
    assert_contains(EXPLAIN(0, .is_kernel_too_old = true), "wsl --update");
}

TEST(kernel_settings_are_named)
{
    assert_contains(EXPLAIN(EINVAL, .lacks_user_namespaces = true), "CONFIG_USER_NS");
    assert_contains(EXPLAIN(ENOSPC, .has_no_namespaces_left = true), "user.max_user_namespaces");
    assert_contains(EXPLAIN(EPERM, .forbids_unprivileged = true), "unprivileged_userns_clone=1");
}

TEST(nothing_is_blamed_without_a_refusal_and_a_cause)
{
    assert_null(EXPLAIN(EPERM, 0));
    assert_null(EXPLAIN(0, .is_in_container = true, .is_restricted_by_apparmor = true));
    assert_null(EXPLAIN(ENOENT, .is_in_container = true, .is_under_seccomp = true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(apparmor_is_named_with_its_profile),
        cmocka_unit_test(docker_is_named_with_its_options),
        cmocka_unit_test(a_container_comes_before_its_hosts_apparmor),
        cmocka_unit_test(a_chroot_comes_before_the_container_around_it),
        cmocka_unit_test(wsl_is_told_to_convert_or_update),
        cmocka_unit_test(kernel_settings_are_named),
        cmocka_unit_test(nothing_is_blamed_without_a_refusal_and_a_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
