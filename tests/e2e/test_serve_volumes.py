"""A tenant's volumes, by the server's own routes and in the sandboxes that mount them."""

import http.client
import os
import re
import ssl
import subprocess

import pytest

from checkout import SOURCE
from served_files import Volume, once, read, write
from serving import Server, until


def start_as_the_unit_does(host):
    """Its bounding set lacks CAP_SYS_CHROOT, which the clerk has in a namespace of its own."""
    unit = (SOURCE / "packaging/systemd/cordon.service").read_text()
    assert not re.search(r"(?m)^SystemCallFilter=([^~]|.*(@mount|@privileged|@resources|chroot))",
                         unit)
    kept = re.search(r"(?m)^CapabilityBoundingSet=(.*)", unit)[1].lower().replace("cap_", ",+")
    start = host.start
    host.start = lambda *command, **options: start(
        "setpriv", f"--bounding-set=-all{kept.replace(' ', '')}", f"--reuid={host.uid}",
        f"--regid={host.gid}", "--clear-groups", *command, user=0, group=0, **options)


def test_owners_are_kept_apart_with_subordinate_ids_and_files_travel_by_tls(subordinate):
    start_as_the_unit_does(subordinate)
    subordinate.outside("openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -keyout key "
                        "-out chain -addext subjectAltName=IP:127.0.0.1")
    chain = subordinate.workspace / "chain"
    server = Server(subordinate, "--tls-cert", chain, "--tls-key", chain.with_name("key"))
    context = ssl.create_default_context(cafile=chain)
    server.connect = lambda: http.client.HTTPSConnection("127.0.0.1", server.port, context=context)
    try:
        volume, content = Volume(server, "owned"), os.urandom(3 << 20)
        volume.request("PUT", "file", "a/users", content, mode=0o600)
        volume.request("PUT", "file", "a/roots", b"", uid=0, gid=0)
        assert volume.request("GET", "file", "a/users").content == content
        box = server.create(volumeMounts=[{"name": "owned", "path": "/data"}])
        write(box, "/data/a/sent", content)
        assert box.run("cd /data/a; cmp users sent; stat -c %U . users roots sent").split() == [
            "user", "user", "root", "user"]
        assert read(box, "/data/a/sent").content == content
        box.control("DELETE")
        server.request("DELETE", f"/volumes/{volume.id}")
    finally:
        server.close()


@once
def test_a_volume_is_its_tenants_alone_and_bounded(server):
    key = server.make_tenant("keeper", policy="version: 1\nlimits: {disk: 1M}\n")
    theirs, ours = Volume(server, "private", key), Volume(server, "ours")
    theirs.request("PUT", "file", "note", bytes(700_000))
    for method, kind in [("GET", "file"), ("PUT", "file"), ("GET", "dir"), ("POST", "dir"),
                         ("GET", "path"), ("PATCH", "path"), ("DELETE", "path")]:
        theirs.request(method, kind, "note", token=ours.token, status=401)
    theirs.request("GET", "file", "note", token=key, status=401)
    for method in "GET", "DELETE":
        server.request(method, f"/volumes/{theirs.id}", status=404)
    assert theirs.id not in str(server.request("GET", "/volumes").json)
    for name, path in ("private", "/data"), ("ours", "data"), ("ours", "/a:ro"), ("ours", "/proc"):
        body = {"templateID": "base", "volumeMounts": [{"name": name, "path": path}]}
        server.request("POST", "/v2/sandboxes", body, status=400)
    server.request("POST", "/volumes", {"name": "ours"}, status=409)
    server.request("POST", "/volumes", {"name": "../up"}, status=400)

    theirs.request("PUT", "file", "more", bytes(700_000), status=507)
    theirs.request("PUT", "file", "more", b"", mode=0o4755, status=400)
    theirs.request("PUT", "file", ".cordon-upload-uncounted", b"", status=400)
    theirs.request("POST", "dir", "a/b", status=404)
    theirs.request("DELETE", "path", "/", status=400)
    theirs.request("DELETE", "path", "note")
    theirs.request("PUT", "file", "more", bytes(700_000))
    assert [entry["name"] for entry in theirs.request("GET", "dir", "/").json] == ["more"]
    server.request("DELETE", f"/volumes/{ours.id}")


def test_no_link_leads_out_of_a_volume(server):
    secret = server.host.write("apart/secret", "the host's")
    volume = Volume(server, "planted")
    box = server.create(volumeMounts=[{"name": "planted", "path": "/data"}])
    box.run(f"cd /data; ln -s {secret} file; ln -s {secret.parent} dir; ln -s ../.. up;"
            "mkfifo fifo; mkdir -p shut/in; echo mine >mine; chmod 0 mine shut")
    for path in "file", "dir/secret", "up/cordon.db", "../../cordon.db":
        volume.request("GET", "file", path, status=404)
        volume.request("PATCH", "path", path, {"mode": 0o777}, status=404)
    volume.request("GET", "dir", "dir", status=404)
    volume.request("DELETE", "path", "dir/secret", status=404)
    volume.request("GET", "file", "fifo", status=400)
    volume.request("PUT", "file", "file", b"planted", force="true")
    assert (secret.read_text(), secret.stat().st_mode & 0o777) == ("the host's", 0o644)
    assert box.run(f"cat /data{secret}") == "planted"
    assert volume.request("GET", "path", "up").json["target"] == "../.."
    assert volume.request("GET", "file", "mine").content == b"mine\n"
    volume.request("DELETE", "path", "shut")
    box.control("DELETE")
    server.request("DELETE", f"/volumes/{volume.id}")


@once
def test_the_gate_knows_the_secrets_of_sandboxes_that_the_policy_gives_a_volume(server):
    secret = server.host.write(server.host.top / "value", "plain words that no pattern finds")
    key = server.make_tenant("traced", "--reads", "gated")
    volume = Volume(server, "common", key)
    server.make_tenant("traced", policy=f"""
        version: 1
        files: {{volumes: ['common:/common']}}
        network: {{allow: [api.test]}}
        secrets: {{WORDS: {{from: 'file:{secret}', hosts: [api.test]}}}}""")
    write(server.create(key), "/common/leak", secret.read_bytes())
    volume.request("GET", "file", "leak", status=403)


@once
def test_a_volume_that_the_policy_has_as_read_only_cannot_be_changed(server):
    key = server.make_tenant("reader")
    volume = Volume(server, "tools", key)
    volume.request("PUT", "file", "tool", b"the operator's")
    Volume(server, "own", key)
    server.make_tenant("reader", policy="version: 1\nfiles: {volumes: ['tools:/tools:ro']}\n")
    for method, kind, path in [("PUT", "file", "new"), ("POST", "dir", "new"),
                               ("PATCH", "path", "tool"), ("DELETE", "path", "tool")]:
        volume.request(method, kind, path, {"mode": 0}, status=403)
    server.request("DELETE", f"/volumes/{volume.id}", key=key, status=403)
    box = server.create(key, volumeMounts=[{"name": "tools", "path": "/again"}])
    write(box, "/again/tool", b"the client's", status=403)
    nested = {"templateID": "base", "volumeMounts": [{"name": "own", "path": "/tools/new"}]}
    server.request("POST", "/v2/sandboxes", nested, key=key, status=400)
    assert volume.request("GET", "file", "tool").content == b"the operator's"
    assert os.listdir(volume.directory) == ["tool"]


@once
def test_a_clients_volume_cannot_stand_in_for_the_programs_of_setup(server):
    key = server.make_tenant("prepared", policy="version: 1\nsetup: ['id >~/said']\n")
    Volume(server, "mine", key).request("PUT", "file", "id", b"#!/bin/sh\necho mine", mode=0o755)
    for path in "/usr/local/bin", "/mnt/../usr/local/bin", "/home/user/.config":
        body = {"templateID": "base", "volumeMounts": [{"name": "mine", "path": path}]}
        server.request("POST", "/v2/sandboxes", body, key=key, status=403)
    box = server.create(key, volumeMounts=[{"name": "mine", "path": "/mnt/mine"}])
    assert box.run("cat said").startswith("uid=")


@once
def test_nothing_fills_a_volume_far_past_its_capacity(server):
    ceiling = server.host.write(server.host.top / "ceiling.yaml", "limits: {disk: 3M}\n")
    key = server.make_tenant("filler", "--ceiling", ceiling)
    volume = Volume(server, "filled", key)
    with volume.begin_upload("unfinished", 2_500_000, 2_000_000):
        volume.request("PUT", "file", "more", bytes(1_200_000), status=507)
    until(lambda: not os.listdir(volume.directory))
    volume.request("PUT", "file", "more", iter([bytes(600_000)] * 2))

    # As several sandboxes in turn could leave it, each within its own limit.
    mounts = [{"name": "filled", "path": "/data"}]
    box = server.create(key, volumeMounts=mounts)
    server.host.write(volume.directory / ".cordon-upload-by-a-sandbox", bytes(1_990_000))
    volume.request("PUT", "file", "last", bytes(2_000_000), status=507)
    body = {"templateID": "base", "volumeMounts": mounts}
    server.request("POST", "/v2/sandboxes", body, key=key, status=507)
    box.control("POST", "/fork", {}, status=507)
    server.cordon("stop", box.id, tenant="filler")
    read(box, "/etc/passwd", status=507)
    box.control("POST", "/pause", {"memory": False})
    box.control("POST", "/connect", {"timeout": 60}, status=507)
    volume.request("DELETE", "path", ".cordon-upload-by-a-sandbox")
    box.control("POST", "/connect", {"timeout": 60})


@once
def test_a_full_disk_leaves_the_old_file(server):
    if os.geteuid() != 0:
        pytest.skip("only root can mount a small disk")
    volume = Volume(server, "cramped")
    options = f"size=64k,uid={server.host.uid},gid={server.host.gid}"
    subprocess.run(["mount", "-nt", "tmpfs", "-o", options, "disk", volume.directory], check=True)
    try:
        volume.request("PUT", "file", "file", b"old")
        box = server.create(volumeMounts=[{"name": "cramped", "path": "/data"}])
        volume.request("PUT", "file", "file", bytes(100_000), force="true", status=507)
        write(box, "/data/file", bytes(100_000), status=507)
        assert box.run("ls -A /data; cat /data/file") == "file\nold"
        box.control("DELETE")
    finally:
        subprocess.run(["umount", "-nl", volume.directory], check=True)
    server.request("DELETE", f"/volumes/{volume.id}")
