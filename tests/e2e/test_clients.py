"""Real programs reach allowed hosts and use secrets, unmodified and with no proxy variables."""

import hashlib
import json
import os
import re

import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from upstreams import BASIC, INTERCEPTED, PASSED, TOKEN

BEARER = f"Bearer {TOKEN}"
CURL = 'curl -sS --fail-with-body -H "Authorization: Bearer $TOKEN"'


def credentials(api):
    return [request.headers["Authorization"] for request in api.requests]


def test_curl_sees_the_servers_certificate_unless_intercepted(host, api, route):
    script = f"env | grep -i _proxy= || {CURL} -v https://api.test/echo"
    done = host.inside(script, *route.flags(host, "api.test"))

    assert done.stdout.startswith("GET /echo HTTP/1.1\n")
    assert f"Bearer {route.echoed}\n" in done.stdout and credentials(api) == [BEARER]
    issuer = re.search(r"issuer: (.*)", done.stderr)[1]
    assert (issuer == "CN=test-authority") != route.is_intercepted


@pytest.mark.parametrize(
    "arguments, version",
    [
        ("--http1.1 https://web.test", "1.1"),
        ("--http2 https://web.test", "2"),
        ("--http2 https://api.test", "1.1"),
        ("--no-alpn --tls-max 1.2 https://web.test", "1.1"),
        ("http://web.test", "1.1"),
    ],
)
def test_curl_speaks_the_best_version_that_both_ends_know(user, api, web, route, arguments,
                                                          version):
    flags = route.flags(user, "api.test", "web.test", secret={"plaintext": True})
    script = f"{CURL} -w '%{{http_version}}' -d hello {arguments}/a%20b?c=d%2Fe"

    assert user.inside(script, *flags).stdout == f"ok\n{version}"
    assert (api.last.method, api.last.target, api.last.body) == ("POST", "/a%20b?c=d%2Fe", b"hello")
    assert api.last.headers.get("X-Protocol", "HTTP/1.1").startswith(f"HTTP/{version}")
    assert credentials(api) == [BEARER]


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_curl_uploads_and_downloads_a_file(user, web, route, version):
    contents = os.urandom(3 << 20)
    user.write("file", contents)
    name = user.top.name
    script = f"""
        {CURL} {version} -T file https://web.test/files/{name}
        {CURL} {version} -T - https://web.test/files/{name}-streamed < file
        {CURL} {version} https://web.test/files/{name} | cmp - file
        {CURL} {version} --compressed https://web.test/files/{name} | cmp - file
        {CURL} {version} --range 0-999 -o part https://web.test/files/{name}
        {CURL} {version} --continue-at - -o part https://web.test/files/{name}; cmp part file
        {CURL} {version} --head https://web.test/files/{name}
    """
    done = user.inside(script, *route.flags(user, "web.test"))

    assert f"content-length: {len(contents)}\n" in done.stdout.lower()
    assert (web / name).read_bytes() == (web / f"{name}-streamed").read_bytes() == contents


def test_curl_follows_a_redirect_to_another_host(user, api, route):
    url = "https://api.test/?status=302&header=Location:https://other.test/?text=arrived"
    done = user.inside(f"{CURL} -L '{url}'", *route.flags(user, "api.test", "other.test"))
    assert (done.stdout, credentials(api)) == ("arrived", [BEARER, None])


def clone(url):
    return f"""
        git config --global user.name Agent; git config --global user.email agent@example.com
        git clone -q {url.replace("//", "//tester:$TOKEN@")} clone; cd clone
    """


def test_git_clones_pushes_and_fetches(host, git_server, route):
    """Above 1 MiB, git probes the server and then sends in chunks."""
    url = git_server.create()
    script = clone(url) + """
        cp -a . ../second
        head -c 3M /dev/urandom > large; git add large; git commit -qm large
        git -c http.version=HTTP/1.1 push -q
        cd ../second; git pull -q; cmp large ../clone/large; git rev-parse HEAD
    """
    head = host.inside(script, *route.flags(host, "git.test")).stdout.strip()
    assert git_server.git(url, "log", "-1", "--format=%H %s", "main") == f"{head} large"


@pytest.mark.parametrize("limited, version", [("rule", "HTTP/1.1"), ("secret", "HTTP/2")])
def test_git_pushes_only_to_the_named_branches(user, git_server, limited, version):
    """A push that outgrows git's buffer over HTTP/2 can deadlock in git: see docs/network.md."""
    url = git_server.create()
    first = git_server.git(url, "rev-parse", "main")
    script = clone(url) + f"""
        git config http.version {version}
        test {version} = HTTP/1.1 || git config http.postBuffer 8M
        head -c 2M /dev/urandom > large; git add large; git commit -qm large
        git tag v1
        for refs in main "main:agent/both main" v1 main:agent/large main:agent/gone :agent/gone; do
            git push -q origin $refs && echo pushed || echo refused
        done
        git fetch -q
    """
    flags = INTERCEPTED.flags(user, "git.test", **{limited: {"branches": ["agent/*"]}})
    done = user.inside(script, *flags)

    assert done.stdout.split() == ["refused"] * 3 + ["pushed"] * 3, done.stderr
    refs = git_server.git(url, "for-each-ref", "--format=%(refname:short)").split()
    assert (refs, git_server.git(url, "rev-parse", "main")) == (["agent/large", "main"], first)


def test_git_shows_why_a_push_was_refused(user, git_server):
    script = clone(git_server.create()) + "git commit -qm more --allow-empty; git push 2>&1"
    flags = INTERCEPTED.flags(user, "git.test", secret={"branches": ["agent/*"]})
    assert "branches" in user.inside(script, *flags, status=1).stdout


def test_ssh_runs_a_command(host, sshd):
    for name, text in sshd.items():
        host.write(name, text, 0o600)
    script = "head -c 5M /dev/zero | ssh -i key -o UserKnownHostsFile=known_hosts tester@ssh.test"
    done = host.inside(f"{script} 'wc -c; exit 7'", *PASSED.flags(host, "ssh.test:22"), status=7)
    assert done.stdout == f"{5 << 20}\n"


@pytest.mark.parametrize("mode, answer", [("disable", "f"), ("verify-full", "t")])
def test_psql_runs_a_query(user, postgres, authority, mode, answer):
    user.write("authority.pem", authority.file.read_text())
    database = f"postgres://tester@postgres.test/postgres?sslmode={mode}&sslrootcert=authority.pem"
    query = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
    script = f"PGPASSWORD=$TOKEN psql -At '{database}' -c '{query}'"
    assert user.inside(script, *PASSED.flags(user, "postgres.test:5432")).stdout == f"{answer}\n"


def test_urllib_verifies_strictly(user, api, route):
    code = """
import os, ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
headers = {"Authorization": "Bearer " + os.environ["TOKEN"]}
request = urllib.request.Request("https://api.test/echo", b"hello", headers)
print(urllib.request.urlopen(request, context=context).read().decode())
"""
    answer = user.python(code, *route.flags(user, "api.test")).stdout
    assert f"Bearer {route.echoed}\n" in answer and answer.endswith("\n\nhello\n")
    assert credentials(api) == [BEARER]


def test_requests_keeps_its_connection(user, api, route):
    code = """
import os, requests
session = requests.Session()
session.auth = "tester", os.environ["TOKEN"]
for query in "gzip=asked", "gzip=always&chunk=3", "status=404":
    answer = session.post(f"https://api.test/?text=fine&{query}", data=iter([b"a", b"b"]))
    print(answer.status_code, answer.text)
"""
    done = user.python(code, *route.flags(user, "api.test"))
    assert done.stdout.splitlines() == ["200 fine", "200 fine", "404 fine"]
    assert credentials(api) == [BASIC] * 3
    assert {(each.body, each.client) for each in api.requests} == {(b"ab", api.last.client)}


def test_node_fetches(user, api, route):
    user.write("fetch.mjs", """
        const headers = {Authorization: `Bearer ${process.env.TOKEN}`};
        const options = {method: "POST", body: "hello", headers};
        console.log(await (await fetch("https://api.test/echo?gzip=asked", options)).text());
    """)
    answer = user.inside("node fetch.mjs", *route.flags(user, "api.test")).stdout
    assert f"Bearer {route.echoed}\n" in answer and answer.endswith("\n\nhello\n")
    assert credentials(api) == [BEARER]


def test_java_requests_with_both_of_its_clients(user, api, web, route):
    user.write("Fetch.java", """
        import java.net.URI;
        import java.net.http.*;

        class Fetch {
            public static void main(String[] arguments) throws Exception {
                var address = URI.create("https://web.test/echo");
                var bearer = "Bearer " + System.getenv("TOKEN");

                var old = address.toURL().openConnection();
                old.setRequestProperty("Authorization", bearer);
                System.out.println(new String(old.getInputStream().readAllBytes()));

                var request = HttpRequest.newBuilder(address).header("Authorization", bearer);
                var text = HttpResponse.BodyHandlers.ofString();
                System.out.println(HttpClient.newHttpClient().send(request.build(), text).body());
            }
        }
    """)
    done = user.inside("java -XX:TieredStopAtLevel=1 Fetch.java", *route.flags(user, "web.test"))
    assert done.stdout.count(f"Bearer {route.echoed}\n") == 2 and credentials(api) == [BEARER] * 2
    assert [each.headers["X-Protocol"] for each in api.requests] == ["HTTP/1.1", "HTTP/2.0"]


def test_chromium_loads_a_page_that_calls_an_api(user, api, web, route):
    page = b"""<body><script>
        const request = new XMLHttpRequest();
        request.open("GET", "/echo", false);
        request.setRequestHeader("Authorization", "Bearer " + location.hash.slice(1));
        request.send();
        document.write(request.responseText);
    </script></body>"""
    api.routes["/page"] = lambda handler: handler.reply(page, {"Content-Type": "text/html"})
    script = """chromium --headless --disable-gpu --no-first-run --dump-dom \
        --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE web.test' https://web.test/page#$TOKEN"""
    done = user.inside(script, *route.flags(user, "web.test", nested=True), timeout=180)

    assert f"Bearer {route.echoed}\n" in done.stdout, done.stderr
    assert "X-Protocol: HTTP/2.0" in done.stdout and BEARER in credentials(api)


def after_setup(user, install, use):
    """The output of `use`, which must find the registry closed."""
    during = {"during": "setup"}
    flags = INTERCEPTED.flags(user, "registry.test", rule=during, secret=during, setup=[install])
    script = f"if {CURL} https://registry.test/npm/greeting.tgz >/dev/null; then exit 9; fi; {use}"
    return user.inside(script, *flags).stdout


def test_npm_installs_from_a_private_registry_during_setup(user, registry):
    user.write("package.json", json.dumps({"dependencies": {"@corp/greeting": "1"}}))
    user.write(".npmrc", """
        registry=https://registry.test/npm/
        //registry.test/npm/:_authToken=${TOKEN}
        audit=false
        update-notifier=false
        fetch-retries=0
    """)
    output = after_setup(user, "npm install", """node -p 'require("@corp/greeting")'""")
    assert output.endswith("hello from npm\n")


def test_pip_installs_from_a_private_index_during_setup(user, registry):
    install = """python3 -m pip install --disable-pip-version-check --retries 0 --target packages \
        --index-url https://tester:$TOKEN@registry.test/simple/ greeting"""
    use = "cd packages; python3 -c 'import greeting; print(greeting.TEXT)'"
    assert after_setup(user, install, use).endswith("hello from pip\n")


AWS = {
    "AWS_ACCESS_KEY_ID": "AKIA" + "IOSFODNN7EXAMPLE",
    "AWS_SECRET_ACCESS_KEY": "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
    "AWS_SESSION_TOKEN": "FwoGZXIvYXdzE//session+EXAMPLE==",
}


def is_signed(request, keys):
    """Whether AWS would take this request, by botocore's own reckoning."""
    pattern = r"AWS4-HMAC-SHA256 Credential=(.*), ?SignedHeaders=(.*), ?Signature=(.*)"
    scope, names, signature = re.fullmatch(pattern, request.headers["Authorization"]).groups()
    key_id, _, region, service, _ = scope.split("/")

    headers = {name: request.headers[name] for name in names.split(";")}
    copy = AWSRequest(request.method, f"https://api.test{request.target}", headers, request.body)
    copy.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(keys, service, region)
    expected = signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy)

    digests = None, "UNSIGNED-PAYLOAD", hashlib.sha256(request.body).hexdigest()
    sent = key_id, request.headers["X-Amz-Security-Token"], signature
    is_intact = request.headers["X-Amz-Content-SHA256"] in digests
    return is_intact and sent == (keys.access_key, keys.token, expected)


@pytest.mark.parametrize(
    "secrets, passed",
    [
        ([], list(AWS)),
        (["AWS_SECRET_ACCESS_KEY"], ["AWS_ACCESS_KEY_ID"]),
        (list(AWS), []),
    ],
    ids=["passed", "key", "session"],
)
def test_botocore_requests_arrive_signed_with_the_real_key(user, api, secrets, passed):
    code = """
import botocore.config, botocore.session
config = botocore.config.Config(retries={"max_attempts": 0}, s3={"addressing_style": "path"})
def client(service):
    return session.create_client(service, "eu-west-1", endpoint_url="https://api.test",
                                 config=config)
session = botocore.session.get_session()
s3 = client("s3")
s3.put_object(Bucket="bucket", Key="a b/c+d=\u00e9~", Body=bytes(3 << 20), Metadata={"a": "b  c"})
s3.get_object(Bucket="bucket", Key="key", VersionId="a/b c", ResponseContentType="text/plain")
s3.get_bucket_policy(Bucket="bucket")
client("dynamodb").put_item(TableName="table", Item={"text": {"S": "x" * 100000}})
client("lambda").invoke(FunctionName="name:alias", Payload=b"{}")
"""
    user.env.update(AWS)
    policy = {
        "network": {"allow": [{"host": "api.test", "private": True}]},
        "secrets": {name: {"from": f"env:{name}", "hosts": ["api.test"]} for name in secrets},
        "env": {"pass": passed, "set": {"AWS_EC2_METADATA_DISABLED": "true"}},
    }
    api.routes["/"] = lambda handler: handler.reply(b"{}")
    api.routes["/bucket/a%20b/c%2Bd%3D%C3%A9~"] = lambda handler: handler.reply(b"")
    user.python(code, *user.policy(json.dumps(policy)))

    keys = Credentials(*(value for name, value in AWS.items() if name in secrets + passed))
    assert [is_signed(request, keys) for request in api.requests] == [True] * 5
    assert api.requests[0].size == 3 << 20
