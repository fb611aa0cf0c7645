"""What a user installs: the tree, its programs, the Debian package and the demo."""

import os
import re
import shutil

import pytest

from checkout import BUILD, INSTALLED, SOURCE, output

PROGRAMS = ["bin/cordon", "libexec/cordon/cordon-guest"]
PROFILE = "/usr/share/cordon/apparmor/cordon"

as_released = pytest.mark.unsanitized("the programs are not compiled and linked as in a release")


def stages_and_applies(host):
    host.inside("echo made >file")
    assert "+made" in host.cordon("diff").stdout
    assert not (host.workspace / "file").exists()
    host.cordon("apply")
    assert host.read("file") == "made\n"


def test_installed_tree_works_after_a_move(host):
    first, second = host.top / "first place", host.top / "second place"
    install = ["make", "--old-file=all", "install", f"BUILD={BUILD}", f"PREFIX={first}"]
    assert f'export PATH="{first}/bin:$PATH"' in output(*install, umask=0o077)
    assert "PATH" not in output(*install, env=os.environ | {"PATH": f"{first}/bin:{os.defpath}"})
    first.rename(second)
    (host.top / "link").symlink_to(second / "bin/cordon")
    host.program = str(host.top / "link")

    stages_and_applies(host)

    # The checkout's own guest is not what it found.
    (second / PROGRAMS[1]).unlink()
    assert "not fully installed" in host.inside("true", status=125).stderr


@pytest.mark.parametrize("program", PROGRAMS)
@as_released
def test_programs_load_no_library(program):
    assert "NEEDED" in output("readelf", "--dynamic", "/bin/sh")
    assert "NEEDED" not in output("readelf", "--dynamic", INSTALLED / program)
    assert "INTERP" not in output("readelf", "--segments", INSTALLED / program)


def test_guest_holds_no_parser_or_database():
    libraries = r"(?m)^(sqlite3|yaml|json|sodium|seccomp)_"
    found = [
        set(re.findall(libraries, output("nm", "--just-symbols", INSTALLED / program)))
        for program in PROGRAMS
    ]
    assert found == [{"sqlite3", "yaml", "json", "sodium"}, set()]


@pytest.mark.parametrize("program", PROGRAMS)
@as_released
def test_programs_are_hardened(program):
    headers = output("readelf", "--wide", "--segments", "--dynamic", INSTALLED / program)
    assert re.search(r"FLAGS_1.*NOW.*PIE", headers)
    assert "GNU_RELRO" in headers
    assert re.search(r"GNU_STACK.* RW ", headers)
    assert " RWE " not in headers
    assert "TEXTREL" not in headers

    # libc has checks of its own, so look in a function of Cordon's.
    code = output("objdump", "--disassemble=error_advise", INSTALLED / program)
    assert "__stack_chk_fail" in code
    assert "snprintf_chk" in code


def test_build_is_dynamic_where_an_archive_is_missing(tmp_path):
    libraries = output("pkg-config", "--libs", "jansson")
    (tmp_path / "jansson.pc").write_text(
        f"Name: jansson\nDescription:\nVersion: 2\nLibs: {libraries}Libs.private: -lmissing\n"
    )
    environment = {**os.environ, "PKG_CONFIG_PATH": str(tmp_path)}

    output("meson", "setup", tmp_path / "build", env=environment)

    link = output("ninja", "-C", tmp_path / "build", "-t", "commands", "cordon").splitlines()[-1]
    assert "libsqlite3.so" in link and "-static" not in link


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    directory = tmp_path_factory.mktemp("deb")
    quickly = os.environ | {"DPKG_DEB_COMPRESSOR_LEVEL": "1"}
    output("packaging/deb/make-package", BUILD, directory, env=quickly)
    (path,) = directory.iterdir()
    return path


@as_released
def test_package_works_when_unpacked(host, package):
    output("dpkg-deb", "--extract", package, host.top / "root")
    host.program = str(host.top / "root/usr/bin/cordon")

    stages_and_applies(host)

    manual = output("mandoc", "-Tutf8", host.top / "root/usr/share/man/man1/cordon.1.gz")
    assert "nobody has reviewed" in manual


@as_released
def test_package_credits_what_is_linked_in(package, tmp_path):
    sources = re.findall(r"(\S+) \(= \S+\)", output("dpkg-deb", "--field", package, "Built-Using"))
    assert {"glibc", "jansson", "libsodium", "libyaml", "sqlite3"} <= set(sources)

    output("dpkg-deb", "--extract", package, tmp_path)
    notices = (tmp_path / "usr/share/doc/cordon/copyright").read_bytes()
    for name in ["libc6", "libjansson-dev", "libsodium-dev", "libyaml-dev", "libsqlite3-dev"]:
        with open(f"/usr/share/doc/{name}/copyright", "rb") as notice:
            assert notice.read() in notices


@as_released
def test_package_has_plain_owners_and_modes(package):
    entries = {tuple(line.split()[:2]) for line in output("dpkg-deb", "-c", package).splitlines()}
    assert entries == {(mode, "root/root") for mode in ["drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--"]}


@pytest.mark.parametrize("parser_status", [0, 1, 127], ids=["current", "older", "absent"])
@as_released
def test_package_links_its_profile_only_if_the_parser_takes_it(package, tmp_path, parser_status):
    parser = tmp_path / "apparmor_parser"
    parser.write_text(f"#!/bin/sh\nexit {parser_status}\n")
    parser.chmod(0o755)
    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    (root / "etc").mkdir()
    dpkg = ["dpkg", f"--root={root}", "--log=/dev/null", "--force-depends,not-root"]
    dpkg.append("--force-script-chrootless")
    if os.geteuid() != 0:
        dpkg = ["unshare", "--map-root-user", *dpkg]
    environment = {"PATH": f"{tmp_path}:/usr/sbin:/usr/bin:/sbin:/bin"}
    link = root / "etc/apparmor.d/cordon"

    output(*dpkg, "--install", package, env=environment)
    assert re.search(r"(?m)^profile cordon ", (root / PROFILE[1:]).read_text())
    target = os.readlink(link) if link.is_symlink() else None
    assert target == (None if parser_status else PROFILE)
    assert (root / "usr/lib/systemd/system/cordon.service").exists()
    assert not (root / "etc/systemd").exists()
    if shutil.which("systemd-sysusers"):
        assert re.match(r"cordon:.*:/var/lib/cordon:", (root / "etc/passwd").read_text())

    output(*dpkg, "--remove", "cordon", env=environment)
    assert not link.is_symlink() and not (root / "usr").exists()


def test_demo_passes(host):
    demo = shutil.copy(SOURCE / "examples/demo", host.top)
    assert host.execute(demo, host.program).stdout.endswith("Every boundary held.\n")


def test_demo_fails_if_a_boundary_does_not_hold(user):
    demo = shutil.copy(SOURCE / "examples/demo", user.top)
    leaky = user.write(
        user.top / "cordon",
        f'#!/bin/sh\n[ "$1" = run ] && shift && set -- run --env API_TOKEN "$@"\n'
        f'exec {user.program} "$@"\n',
        mode=0o755,
    )

    shown = user.execute(demo, leaky, status=1).stdout

    assert re.search(r"printenv API_TOKEN\n +canary-\w+\n +FAILED", shown)
