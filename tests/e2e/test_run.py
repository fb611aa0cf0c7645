"""The main job: ordinary work in a project, as it goes outside."""


def test_make_builds_and_tests_a_project(host):
    host.write("main.c", '#include <stdio.h>\nint main(void) { puts("passed"); }\n')
    host.write("Makefile", "test: main\n\t@./main\n")

    done = host.cordon("run", "--", "make", "-s", "test")

    assert done.stdout == "passed\n"
    assert not (host.workspace / "main").exists()
    host.cordon("apply")
    assert host.outside("./main").stdout == "passed\n"
