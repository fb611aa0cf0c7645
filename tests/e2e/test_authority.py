"""The broker's certificate authority, and the stores through which a sandbox trusts it."""

import datetime
import os
import re
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from host import PATIENCE

NETWORK = "--network", "restricted"
STORES = "/run/cordon/certificates"
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
JAVA_STORE = Path("/etc/ssl/certs/java/cacerts")
PEM = serialization.Encoding.PEM
SETS_KEPT = 16
JAVA_FORMATS = {
    "JKS": "-storetype JKS",
    "PKCS12": "-storetype PKCS12",
    "no password": "-storetype PKCS12 -J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE "
    "-J-Dkeystore.pkcs12.macAlgorithm=NONE",
}

# Runs its arguments beside a server whose certificate and key are in server.pem.
SERVE = """
import http.server, ssl, subprocess, sys, threading

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = b"0" * 39 + b"1\\trefs/heads/trusted\\n"
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem")
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8443), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call(sys.argv[1], shell=True))
"""
URL = "https://localhost:8443/"
FETCH_JAVA = f"""class Fetch {{ public static void main(String[] unused) throws Exception {{
    java.net.URI.create("{URL}").toURL().openStream().transferTo(System.out); }} }}"""
CLIENTS = {
    "curl": f"curl -sS {URL}",
    "curl without variables": f"env -i curl -sS {URL}",
    "git": f"git ls-remote {URL}",
    "python": f"""python3 -c 'import ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen("{URL}", context=context).read())'""",
    "requests": f"""python3 -c 'from pip._vendor import requests
print(requests.get("{URL}").text)'""",
    # Node.js 18 tries only a name's first address.
    "node": f"""node --dns-result-order=ipv4first -e '
fetch("{URL}").then(reply => reply.text()).then(console.log)'""",
    "java": "java Fetch.java",
    "chromium": f"chromium --no-sandbox --headless --disable-gpu --no-first-run --dump-dom {URL}",
}


class Identity:
    """A key and its certificate."""

    def __init__(self, key, certificate):
        self.key = key
        self.certificate = certificate
        self.public = certificate.public_bytes(PEM).decode()
        self.private = key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode()


def issue(name, issuer=None, days=1000):
    """A server's identity, or without an issuer an authority's. It ends in so many days."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signer = issuer.key if issuer else key
    now = datetime.datetime.now(datetime.timezone.utc)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.certificate.subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=2))
        .not_valid_after(now + datetime.timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    return Identity(key, builder.sign(signer, hashes.SHA256()))


def authority_of(host):
    path = host.state / "authority.pem"
    if not path.exists():
        host.inside("true", *NETWORK)
    text = path.read_bytes()
    key = serialization.load_pem_private_key(text, None)
    return Identity(key, x509.load_pem_x509_certificate(text))


def certificates_in(text):
    blocks = re.findall(r"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", text)
    return {ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(block)) for block in blocks}


def bundle(host, *flags, **options):
    return host.inside('cat "$SSL_CERT_FILE"', *(flags or NETWORK), **options).stdout


def with_extra(host, path):
    return host.policy(f"network: {{mode: restricted, ca: [{path}]}}")


def fetch(host, client, issuer, *flags):
    """Whether the client accepts a server in the sandbox whose certificate is the issuer's."""
    server = issue("localhost", issuer, days=30)
    host.write("server.pem", server.private + server.public)
    host.write("Fetch.java", FETCH_JAVA)
    command = "python3", "-c", SERVE, CLIENTS[client]
    done = host.cordon("run", *flags, "--", *command, status=None, timeout=180)
    return "refs/heads/trusted" in done.stdout


@pytest.mark.parametrize("client", CLIENTS)
def test_each_runtime_trusts_the_authority_and_no_stranger(host, client):
    assert fetch(host, client, authority_of(host), *NETWORK)
    assert not fetch(host, client, issue("stranger"), *NETWORK)


@pytest.mark.parametrize("client", ["curl", "node", "java", "chromium"])
def test_each_store_holds_an_extra_file(user, client):
    company = issue("company")
    path = user.write(user.home / "company.pem", company.public)
    assert fetch(user, client, company, *with_extra(user, path))


def test_a_sandbox_without_a_network_gets_nothing(host):
    host.inside(f'test ! -e {STORES}; test ! -e ~/.pki; test -z "$SSL_CERT_FILE"')
    assert not (host.state / "authority.pem").exists()


def test_the_key_is_private_and_never_inside(host):
    host.inside("true", *NETWORK, umask=0)
    assert (host.state / "authority.pem").stat().st_mode & 0o777 == 0o600

    authority = authority_of(host)
    script = f"find /run ~ -type f ! -name guest -exec cat {{}} +; cat {SYSTEM_BUNDLE}; env"
    number = authority.key.private_numbers().private_value.to_bytes(32, "big")
    for flags in (), ("--read", host.home):
        seen = host.inside(script, *NETWORK, *flags, text=False).stdout
        assert authority.public.encode() in seen
        assert b"PRIVATE KEY" not in seen and number not in seen


def test_the_stores_are_readable_whatever_the_umask_and_cannot_be_changed(host):
    script = f"""
        for store in {STORES}/* {SYSTEM_BUNDLE} {JAVA_STORE}; do
            cat $store >/dev/null
            if chmod u+w $store || echo >>$store; then echo changed; fi
        done
    """
    assert host.inside(script, *NETWORK, umask=0o077).stdout == ""


def test_roots_state_may_lie_in_another_users_home(root):
    home = root.mkdir(root.top / "other")
    os.chown(home, 61234, 61234)
    home.chmod(0o700)
    seen = bundle(root, env={"CORDON_HOME": str(home / "state")})
    assert certificates_in((home / "state/authority.pem").read_text()) < certificates_in(seen)


def test_the_authority_conforms_strictly(user):
    authority = authority_of(user)
    certificate = authority.certificate
    assert (user.state / "authority.pem").read_text() == authority.private + authority.public
    assert authority.key.curve.name == "secp256r1"
    assert 2**64 < certificate.serial_number < 2**159

    constraints = certificate.extensions.get_extension_for_class(x509.BasicConstraints)
    assert constraints.critical and constraints.value == x509.BasicConstraints(True, 0)
    usage = certificate.extensions.get_extension_for_class(x509.KeyUsage)
    assert usage.critical and usage.value.key_cert_sign

    now = datetime.datetime.utcnow()
    assert (now - certificate.not_valid_before).days == 1
    assert (certificate.not_valid_after - now).days // 365 == 10

    user.write("authority.pem", authority.public)
    user.write("leaf.pem", issue("localhost", authority).public)
    user.outside("openssl verify -x509_strict -check_ss_sig -CAfile authority.pem *.pem")


def test_first_starts_at_the_same_time_agree(host):
    command = host.program, "run", *NETWORK, "--", "cat", f"{STORES}/additions.pem"
    runs = [host.start(*command) for _ in range(12)]
    seen = {run.communicate(timeout=PATIENCE) for run in runs}

    assert seen == {(authority_of(host).public, "")}
    assert len(os.listdir(host.state / "certificates")) == 1


def test_a_later_start_needs_no_helper(user):
    tree = user.top / "tree"
    shutil.copytree(Path(user.program).parents[1], tree)
    user.program = str(tree / "bin/cordon")
    first = bundle(user)

    (tree / "libexec/cordon/cordon-authority").unlink()
    assert bundle(user) == first
    shutil.rmtree(user.state / "certificates")
    assert "not fully installed" in user.inside("true", *NETWORK, status=125).stderr


@pytest.mark.parametrize("fault", ["empty", "cut short", "wrong key", "expired", "nearly expired"])
def test_an_unsound_authority_is_made_again(user, fault):
    old = authority_of(user)
    expired, ending = issue("expired", days=-1), issue("ending", days=20)
    contents = {
        "empty": "",
        "cut short": old.private + old.public[:200],
        "wrong key": ending.private + old.public,
        "expired": expired.private + expired.public,
        "nearly expired": ending.private + ending.public,
    }
    user.write(user.state / "authority.pem", contents[fault], 0o600)

    seen = bundle(user)
    new = authority_of(user)
    assert new.public in seen
    assert [one for one in (old, expired, ending) if one.public in seen] == []


def test_the_bundle_is_the_hosts_and_the_authority(host):
    expected = certificates_in(SYSTEM_BUNDLE.read_text()) | {authority_of(host).public}
    assert certificates_in(bundle(host)) == expected
    assert certificates_in(host.inside(f"cat {SYSTEM_BUNDLE}", *NETWORK).stdout) == expected


def test_a_system_bundle_that_the_sandbox_may_write_is_left_to_it(user):
    flags = *NETWORK, "--copy", SYSTEM_BUNDLE
    seen = user.inside(f"echo >>{SYSTEM_BUNDLE}; cat {SYSTEM_BUNDLE}", *flags).stdout
    assert seen == SYSTEM_BUNDLE.read_text() + "\n"
    assert certificates_in(seen) < certificates_in(bundle(user, *flags))


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"])
def test_the_stores_follow_the_callers_files(user, variable):
    authority = authority_of(user)
    path = user.home / "company/root.pem"
    env = {variable: str(path.parent if variable == "SSL_CERT_DIR" else path)}
    script = 'cat "$NODE_EXTRA_CA_CERTS"'
    assert user.inside(script, *NETWORK, env=env).stdout == authority.public

    for company in issue("first"), issue("second"):
        user.write(path, company.public)
        assert company.public in bundle(user, env=env)
        assert user.inside(script, *NETWORK, env=env).stdout == authority.public + company.public
    assert company.public not in bundle(user)


def test_only_certificates_get_in(host):
    first, second = issue("first"), issue("second")
    damaged = "-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n"
    mislabelled = first.private.replace("PRIVATE KEY", "CERTIFICATE")
    text = "canary\n" + first.public + first.private + damaged + mislabelled + second.public
    env = {"SSL_CERT_FILE": str(host.write(host.home / "mixed.pem", text))}

    seen = host.inside(f"cat {STORES}/*", *NETWORK, env=env, text=False).stdout
    assert first.public.encode() in seen and second.public.encode() in seen
    for secret in "canary", "PRIVATE KEY", first.private.splitlines()[1]:
        assert secret.encode() not in seen


def test_a_certificate_that_the_caller_distrusts_stays_out(user):
    company = issue("company")
    user.write("company.pem", company.public)
    for setting, is_trusted in ("-addtrust", True), ("-addreject", False):
        user.outside(f"openssl x509 -in company.pem {setting} serverAuth -out marked.pem")
        assert (company.public in bundle(user, env={"SSL_CERT_FILE": "marked.pem"})) == is_trusted


def test_a_bad_extra_file_is_refused_by_name(host):
    company = issue("company")
    path = host.home / "company.crt"
    flags = with_extra(host, path)

    def refusal():
        message = host.inside("true", *flags, status=125).stderr
        assert str(path) in message
        return message

    assert "No such file" in refusal()
    os.mkfifo(path)
    assert "not a regular file" in refusal()
    path.unlink()
    for contents in "", "words\n", company.private:
        host.write(path, contents)
        assert "holds no certificate" in refusal()

    host.write(path, company.certificate.public_bytes(serialization.Encoding.DER))
    assert company.public in bundle(host, *flags)


def test_old_stores_are_cleared_but_not_under_a_running_sandbox(user):
    script = 'cat "$NODE_EXTRA_CA_CERTS" >/dev/null; echo; read line; cat "$NODE_EXTRA_CA_CERTS"'
    command = user.program, "run", *NETWORK, "--", "sh", "-ec", script
    running = user.start(*command, stdin=subprocess.PIPE)
    running.stdout.readline()

    for number in range(SETS_KEPT + 3):
        user.inside("true", *NETWORK, env={"SSL_CERT_FILE": f"{number}.pem"})

    assert len(os.listdir(user.state / "certificates")) == SETS_KEPT + 1
    assert running.communicate("\n", timeout=PATIENCE)[0] == authority_of(user).public


@pytest.mark.parametrize("kind", JAVA_FORMATS)
def test_the_store_of_java_home_keeps_what_it_held(host, kind):
    company = issue("company")
    host.write("company.pem", company.public)
    java_home = host.home / "jdk"
    store = host.mkdir(java_home / "lib/security") / "cacerts"
    keytool = f"keytool -keystore {store} -storepass changeit"
    host.outside(f"{keytool} {JAVA_FORMATS[kind]} -importcert -noprompt -file company.pem")

    flags = *NETWORK, "--read", java_home
    env = {"JAVA_HOME": str(java_home)}
    listed = host.inside(f"{keytool} -list -rfc", *flags, env=env).stdout
    assert {company.public, authority_of(host).public} < certificates_in(listed)
    assert company.public not in bundle(host, *flags, env=env)


def test_the_browsers_store_can_be_added_to(host):
    host.write("own.pem", issue("own").public)
    script = """
        certutil -d sql:$HOME/.pki/nssdb -A -n own -t C,, -i own.pem
        certutil -d sql:$HOME/.pki/nssdb -L
    """
    listed = host.inside(script, *NETWORK).stdout
    assert re.findall(r"(?m)^(cordon|own)\S* +C,,", listed) == ["cordon", "own"]
    assert not (host.home / ".pki").exists()


def test_the_browsers_store_gives_way_to_a_grant(user):
    granted = user.mkdir(user.home / ".pki")
    assert fetch(user, "chromium", authority_of(user), *NETWORK, "--write", granted)
    assert os.listdir(granted) == []


def test_the_users_own_variable_wins(user):
    done = user.inside("echo $SSL_CERT_FILE $PIP_CERT", *NETWORK, "--env", "SSL_CERT_FILE=own")
    assert done.stdout.split() == ["own", f"{STORES}/bundle.pem"]
