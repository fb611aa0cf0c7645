"""`cordon agent`, with the real Claude Code and Codex against servers/model.py."""

import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from console import Console
from servers import model
from upstreams import TOKEN

FETCHED = Path(os.environ["CORDON_BUILD"], "agents").resolve()
PRIVATE = "network: {allow: [{host: api.test/nothing, private: true}]}"
CANARY = "canary-" + "5d1c7e90b3"

ARGUMENTS = {
    "claude": (["--dangerously-skip-permissions", "-p"], ["--continue"]),
    "codex": (["exec"], ["resume", "--last"]),
}

# Every place where a key could be: variables, and the files of the home and of /tmp.
SEARCH = "cat /proc/*/environ >seen; find ~ /tmp /run -type f -size -2048k -exec cat {} + >>~/all"


@pytest.fixture(scope="session")
def installed(operator):
    """The directory with both programs, where an ordinary user can reach it."""
    if not (FETCHED / "fetched").exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"there is no {FETCHED}; `make test` fetches it if npm is installed")
    copy = operator.top / "agents"
    if subprocess.run(["cp", "-al", FETCHED, copy], stderr=subprocess.DEVNULL).returncode:
        subprocess.run(["cp", "-aT", FETCHED, copy], check=True)
    return copy / "bin"


@pytest.fixture
def mock(api):
    api.routes.update(model.ROUTES)
    return api


def prepare(host, programs):
    """Returns the flags that let the agent reach the mock."""
    host.env.update(
        PATH=f"{programs}:/usr/bin:/bin",
        ANTHROPIC_API_KEY=TOKEN,
        ANTHROPIC_BASE_URL="https://api.test",
        OPENAI_API_KEY=TOKEN,
        OPENAI_BASE_URL="https://api.test/v1/",
    )
    return host.policy(PRIVATE)


def stand_in(host, name, script, directory="tools"):
    """A script in the agent's place, which shows what the agent would get."""
    return host.write(host.home / directory / name, f"#!/bin/sh -e\n{script}\n", 0o755).parent


def write_settings(host):
    files = {
        ".claude/CLAUDE.md": "Always mention walruses.",
        ".claude/settings.json": json.dumps({
            "model": "my-model",
            "permissions": {"deny": ["WebFetch"], "allow": [f"Bash(curl -u {CANARY})"]},
            "env": {"KEY": CANARY},
            "apiKeyHelper": f"echo {CANARY}",
        }),
        ".codex/AGENTS.md": "Always mention walruses.",
        ".codex/config.toml": f'''# model = "{CANARY}"
            notes = """
            personality = "{CANARY}"
            """
            model = "my-model"  # {CANARY}
            model_provider = "openai"
            token = "{CANARY}"
            [mcp_servers.mail]
            review_model = "{CANARY}"''',
    }
    private = [".claude.json", ".claude/.credentials.json", ".claude/projects/other/log.jsonl",
               ".codex/auth.json", ".codex/history.jsonl"]
    for name, text in {**files, **dict.fromkeys(private, json.dumps({"key": CANARY}))}.items():
        host.write(host.home / name, text)


@pytest.mark.parametrize("agent", ARGUMENTS)
def test_an_agent_works_without_its_key_and_goes_on_next_time(host, installed, mock, agent):
    host.git_init()
    write_settings(host)
    command = "agent", agent, *prepare(host, installed), "--name", "talk", "--"
    first, again = ARGUMENTS[agent]

    done = host.cordon(*command, *first, f"RUN(echo hello >greeting; {SEARCH}; cat ~/all >>seen)")

    assert model.DONE in done.stdout and "refused" not in done.stderr
    changes = {change["path"] for change in host.records("diff", "talk")}
    assert {"greeting", "seen"} <= changes and not (host.workspace / "greeting").exists()
    seen = host.cordon("exec", "talk", "--", "cat", "seen", text=False).stdout
    assert re.search(b"API_KEY=cordon_", seen) and b"walruses" in seen
    assert TOKEN.encode() not in seen and CANARY.encode() not in seen

    asked = [request for request in mock.requests if request.method == "POST"]
    assert asked and all(TOKEN in request.headers["Authorization"] for request in asked)
    assert json.loads(mock.last.body)["model"] == "my-model" and b"walruses" in mock.last.body
    assert host.records("audit", "--action", "exec")[0]["agent"] == agent

    host.cordon(*command, *first, *again, "And the second thing?")
    assert b"echo hello" in mock.last.body and b"the second thing" in mock.last.body


@pytest.mark.parametrize("agent", ARGUMENTS)
def test_no_dialog_comes_before_the_first_prompt(user, installed, mock, agent):
    user.git_init()
    console = Console(user, user.program, "agent", agent, *prepare(user, installed), "--", "Hello")
    console.expect(r"mock\S* ?is\S* ?done")
    console.hang_up()


def test_the_gate_decides_the_tools_of_claude_code(user, installed, mock):
    """Here Claude Code is in no sandbox, and has only the tests' own network."""
    prepare(user, installed)
    user.env.update(NODE_EXTRA_CA_CERTS=user.env["SSL_CERT_FILE"],
                    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
    rules = user.policy("""gate:
        - {tool: Bash, match: {command: "touch allowed"}, then: allow}
        - {tool: Bash, match: {command: "touch asked"}, then: ask}
        - {tool: Bash, then: deny, reason: not on a weekday}""")
    hook = {"type": "command", "command": f"{user.program} gate --hook {' '.join(rules)}"}
    user.write(".claude/settings.json", json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}))

    def touch(name):
        user.execute("claude", "--allowedTools=Bash", "-p", f"RUN(touch {name})")
        return (user.workspace / name).exists()

    assert touch("allowed") and not touch("asked")
    assert not touch("denied") and b"not on a weekday" in mock.last.body
    decisions = [record["decision"] for record in user.records("audit", "--action", "gate")]
    assert decisions == ["allow", "ask", "deny"]
    user.policy("gate: nonsense")
    assert not touch("undecided")


def test_the_key_goes_only_to_the_paths_of_the_model(user, api):
    script = """for path in v1/models/small v1/files v1/responses/resp_1; do
        curl -so /dev/null -w '%{http_code} ' -H "X-Api-Key: $OPENAI_API_KEY" https://api.test/$path
        done; curl -so /dev/null -w '%{http_code}' https://api.test/v1/files"""
    done = user.cordon("agent", "codex", *prepare(user, stand_in(user, "codex", script)))

    assert done.stdout == "200 403 403 403"
    assert "OPENAI_API_KEY goes to https://api.test/v1," in done.stderr
    assert [request.headers["X-Api-Key"] for request in api.requests] == [TOKEN]


def test_only_harmless_settings_are_kept(user):
    write_settings(user)
    stand_in(user, "claude", "cat ~/.claude/settings.json")
    prepare(user, stand_in(user, "codex", "cat ~/.codex/config.toml"))

    claude = json.loads(user.cordon("agent", "claude").stdout)
    assert claude["permissions"] == {"deny": ["WebFetch"]} and CANARY not in str(claude)
    codex = tomllib.loads(user.cordon("agent", "codex").stdout)
    assert codex["model"] == "my-model" and CANARY not in str(codex)
    assert list(codex["projects"]) == [str(user.workspace)]


@pytest.mark.parametrize("agent, login", [
    ("claude", ".claude/.credentials.json"), ("codex", ".codex/auth.json"),
])
def test_no_grant_shows_a_login(user, agent, login):
    write_settings(user)
    prepare(user, stand_in(user, agent, f"cat ~/{login}"))
    for grant in ("--write", "~/.claude"), ("--copy", "~/.codex"), ("--read", "~"):
        assert "keeps its login" in user.cordon("agent", agent, *grant, status=125).stderr

    grant = "--read", f"~/{login}"
    assert CANARY not in user.cordon("agent", agent, *grant, status=None).stdout
    assert CANARY in user.inside(f"cat ~/{login}", *grant).stdout


def test_a_projects_local_settings_are_hidden(user):
    user.write(".claude/settings.local.json", CANARY)
    prepare(user, stand_in(user, "claude", "cat .claude/*.json || true; echo ran"))
    assert user.cordon("agent", "claude").stdout == "ran\n"


def test_the_printed_command_does_the_same(user):
    write_settings(user)
    user.workspace = user.mkdir('odd "$name\'')
    prepare(user, stand_in(user, "codex", 'cat ~/.codex/*; echo "$EXTRA" "$@"'))
    words = "codex", "--env", "EXTRA=1 2", "--agent=mine", "--", "--print", "a b"

    printed = user.cordon("agent", "--print", *words).stdout

    assert not user.state.exists() and TOKEN not in printed and CANARY not in printed
    assert printed.startswith("# Settings that are left out: notes, token, mcp_servers\n")
    direct = user.cordon("agent", *words).stdout
    assert direct.endswith("--print a b\n") and "\n1 2 " in direct and "walruses" in direct
    user.env["PATH"] += f":{Path(user.program).parent}"
    assert user.execute("bash", "-c", printed).stdout == direct


def link(host, path, target):
    host.mkdir((host.home / path).parent)
    host.execute("ln", "-s", target, host.home / path)


def test_a_native_installer_s_program_is_found_and_its_neighbours_stay_out(host):
    release = ".codex/packages/releases/1.0"
    stand_in(host, "codex", f"cat ~/{release}/resource; ls ~/.codex/packages/releases",
             f"{release}/bin")
    for name in "codex-package.json", "resource", "../0.9":
        host.write(host.home / release / name, "resource\n")
    link(host, ".codex/packages/current", "releases/1.0")
    link(host, ".local/bin/codex", "../../.codex/packages/current/bin/codex")
    stand_in(host, "2.0", "ls ~/.local/share/claude/versions", ".local/share/claude/versions")
    stand_in(host, "1.0", "", ".local/share/claude/versions")
    link(host, ".local/bin/claude", host.home / ".local/share/claude/versions/2.0")
    prepare(host, host.home / ".local/bin")

    assert host.cordon("agent", "codex").stdout == "resource\n1.0\n"
    assert host.cordon("agent", "claude").stdout == "2.0\n"


def test_a_platform_package_beside_the_main_one_is_given(user):
    scope = user.home / "global/node_modules/@openai"
    code = "console.log(require('fs').readdirSync(__dirname + '/../..').join(' '))"
    user.write(scope / "codex/bin/codex.js", f"#!/usr/bin/env node\n{code}", 0o755)
    user.mkdir(scope / "codex-linux-x64")
    user.mkdir(scope / "unrelated")
    link(user, "tools/codex", scope / "codex/bin/codex.js")
    prepare(user, user.home / "tools")

    assert user.cordon("agent", "codex").stdout == "codex codex-linux-x64\n"


def test_a_link_in_the_project_cannot_choose_what_is_granted(user):
    outside = stand_in(user, "private", "echo ran", "elsewhere") / "private"
    link(user, "project/node_modules/.bin/claude", outside)
    prepare(user, user.workspace / "node_modules/.bin")
    assert "could have made that link" in user.cordon("agent", "claude", status=125).stderr


def test_what_is_missing_or_wrong_is_named(user):
    def refusal(*arguments, **env):
        return user.cordon("agent", *arguments, env=env, status=125).stderr

    assert "usage: cordon agent" in refusal()
    assert "not one of claude, codex" in refusal("other")
    assert "npm install --global @openai/codex" in refusal("codex", PATH=str(user.home))

    stand_in(user, "codex", "true")
    user.env["PATH"] = f"{stand_in(user, 'claude', 'true')}:/usr/bin:/bin"
    assert "cordon secret set ANTHROPIC_API_KEY" in refusal("claude")
    assert "login" not in refusal("claude")
    user.write(user.home / ".claude/.credentials.json", "{}")
    assert "its stored login is kept out" in refusal("claude")
    user.cordon("secret", "set", "ANTHROPIC_API_KEY", input=TOKEN)
    user.cordon("agent", "claude")

    assert "unknown option '--continue'" in refusal("claude", "--continue")
    assert "CODEX_HOME" in refusal("codex", CODEX_HOME="/srv/codex")
    for url in ["http://api.test", f"https://me:{CANARY}@api.test", "https://*.api.test",
                "https://api.test/*", f"https://api.test/?key={CANARY}", "https://127.0.0.0/8",
                "https://api.test:1-9", "https://api.test/a/../b", "https://"]:
        message = refusal("claude", ANTHROPIC_BASE_URL=url)
        assert "ANTHROPIC_BASE_URL must be" in message and CANARY not in message

    user.write(user.home / ".codex/config.toml", 'model_provider = "gateway"')
    assert "say where it goes in OPENAI_BASE_URL" in refusal("codex")
    settings = user.write(user.home / ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": 1}}')
    assert "say where it goes in ANTHROPIC_BASE_URL" in refusal("claude")
    user.write(settings, f"{{\n{CANARY}")
    assert refusal("claude") == f"cordon: {settings}: it is not a JSON object; see line 2\n"
