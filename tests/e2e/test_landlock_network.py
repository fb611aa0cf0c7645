"""The landlock tier: sockets and names. See mediated.py."""

import select
import socket
import subprocess

import pytest

import mediated
import serving
from driver import audited, family_of, status_of, targets
from mediated import start
from test_landlock import TIER
from test_network import free_port, hear, serve_outside
from test_serve_ports import host_guest, visit
from upstreams import ADDRESSES, TOKEN

forbid = mediated.forbid
task = mediated.task
beside = mediated.beside
sibling = mediated.sibling
person = mediated.person

NAME_SERVER = ADDRESSES["dns.test"]
QUESTION = b"ID\1\0\0\1\0\0\0\0\0\0\3api\4test\0\0\1\0\1"


def test_each_resolver_finds_the_broker(task, dns):
    """glibc connects, dig uses recvmsg or TCP, and Node's c-ares checks who has answered."""
    assert task.shell("cat /etc/resolv.conf") == "nameserver 198.18.0.2\n"
    assert task("socket.gethostbyname(socket.gethostname())") == "127.0.1.1"
    address = task("socket.gethostbyname('api.test')")
    assert address.startswith("198.18.")
    assert task.shell("dig +short api.test; dig +short +tcp api.test").split() == [address] * 2
    script = "dns.resolve4('api.test', (error, found) => console.log(error ?? found[0]))"
    assert task.shell(f'node -e "{script}"').strip() == address

    # As musl asks: bound, and never connected. The host's own name server hears nothing.
    answer, sender = task(f"""
        asker = socket.socket(type=socket.SOCK_DGRAM)
        asker.bind(("0.0.0.0", 0))
        asker.sendto({QUESTION}, ("{NAME_SERVER}", 53))
        asker.recvmsg(512)[::3]""")
    assert (answer[:2], answer[-4:]) == (b"ID", socket.inet_aton(address))
    assert sender == (NAME_SERVER, 53) and dns.entries() == []


def test_clients_reach_what_is_allowed(task, api, git_server):
    script = "fetch('https://api.test/node').then(answer => console.log(answer.status))"
    assert task.shell(f'node -e "{script}"') == "200\n"
    url = git_server.create().replace("//", f"//tester:{TOKEN}@")
    assert task.shell(f"git clone -q {url} clone; cat clone/README") == "hello\n"
    assert "403" in task.shell("git clone -q https://other.test/a.git")
    assert targets(api) == ["/node"]

    assert task("""
        peer = socket.socket()
        peer.setblocking(False)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = socket.gethostbyname("tcp.test"), 7
        assert peer.connect_ex(address) in (0, errno.EINPROGRESS)
        select.select([], [peer], [])
        assert peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0
        assert peer.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY) == 1
        assert peer.getpeername() == address
        peer.setblocking(True)
        peer.sendmsg([b"echo"])
        peer.shutdown(socket.SHUT_WR)
        peer.makefile("rb").read()""") == b"echo"


def test_the_systems_trust_store_reads_as_the_sandboxs(task, api):
    store = "/etc/ssl/certs/ca-certificates.crt"
    assert task.shell(f'cmp {store} "$SSL_CERT_FILE"') == ""
    task.shell(f'curl -s --cacert {store} -H "Authorization: Bearer $KEY" https://api.test/')
    assert api.last.headers["Authorization"] == f"Bearer {TOKEN}"


def test_the_broker_listens_to_nobody_else(task, api, sibling):
    assert task.shell("curl -s http://api.test/") == "ok\n"
    address = task("socket.gethostbyname('api.test')")
    assert sibling(f"socket.create_connection(('{address}', 80))") == "ENETUNREACH"

    brokers = [pid for pid in family_of(task.process.pid)
               if status_of(pid).get("Name") == "cordon-broker"]
    listening = subprocess.check_output(["ss", "-Hlnptux"], text=True).splitlines()
    held = [line for line in listening for pid in (*brokers, task.mediator())
            if f"pid={pid}," in line]

    # The keeper's bell lies in the state directory, and carries no data.
    assert brokers and [line for line in held if "/bell" not in line] == []


def test_without_a_network_a_name_is_refused_and_recorded(person, dns):
    done = person.inside("getent hosts api.test || echo unknown", *TIER)
    assert done.stdout == "unknown\n" and "--allow api.test" in done.stderr
    assert [each["target"] for each in audited(person, "net.resolve", "deny")] == ["api.test"]
    assert dns.entries() == []


def test_the_hosts_and_a_siblings_ports_are_closed(task, beside, sibling):
    port, clients = serve_outside()
    connect = f"socket.create_connection(('127.0.0.1', {port})).recv(9)"
    assert task(connect) == task(connect.replace("127.0.0.1", "0.0.0.0")) == "ECONNREFUSED"
    fast = f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {port}))"
    assert task(fast) == "ENOTSUP"
    assert task(f"""
        own = socket.create_server(("127.0.0.1", 0))
        peer = socket.create_connection(own.getsockname())
        libc.connect(peer.fileno(), bytes(16), 16)
        peer.connect(("127.0.0.1", {port}))""") == "EISCONN"
    assert clients == [] and beside(connect) == b"outside"

    port = free_port()
    serve = f"server = socket.create_server(('0.0.0.0', {port}))"
    connect = f"socket.create_connection(('127.0.0.1', {port})).close()"
    assert sibling(serve) is None and sibling(connect) is None
    assert task(connect) == beside(connect) == "ECONNREFUSED"
    assert task(serve) is None and task(connect) is None


@pytest.mark.parametrize("sending", [
    "sendto(b'x', address)", "sendmsg([b'x'], [], 0, address)",
    "sendmsg([b'x'], [], socket.MSG_NOSIGNAL, address)", "connect(address); asker.send(b'x')"])
def test_a_datagram_goes_nowhere_but_to_the_name_server(task, beside, sending):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        script = (f"address = {receiver.getsockname()}; "
                  f"asker = socket.socket(type=socket.SOCK_DGRAM); asker.{sending}")
        assert task(script) == (1 if "NOSIGNAL" in sending else "ECONNREFUSED")
        assert task("socket.gethostbyname('api.test')")
        assert select.select([receiver], [], [], 0)[0] == []
        assert beside(script) == 1 and receiver.recv(1) == b"x"


def test_other_kinds_of_socket_are_refused(task):
    kinds = {
        "AF_INET, socket.SOCK_STREAM, 262": "EPROTONOSUPPORT",
        "AF_INET, socket.SOCK_STREAM, socket.IPPROTO_SCTP": "EPROTONOSUPPORT",
        "AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP": "EPROTONOSUPPORT",
        "AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP": "EPERM",
        "AF_NETLINK, socket.SOCK_RAW, 4": "EPROTONOSUPPORT",
        "AF_PACKET, socket.SOCK_RAW": "EAFNOSUPPORT",
        "AF_VSOCK, socket.SOCK_STREAM": "EAFNOSUPPORT",
        "AF_UNIX, socket.SOCK_DGRAM": "EACCES",
        "AF_INET6, socket.SOCK_STREAM": None,
        "AF_UNIX, socket.SOCK_SEQPACKET": None,
    }
    assert {kind: task(f"socket.socket(socket.{kind}).close()") for kind in kinds} == kinds
    assert task("socket.socketpair(type=socket.SOCK_DGRAM)") == "EACCES"
    assert task("len(socket.socketpair())") == 2


def test_the_only_interface_is_loopback(task):
    script = "Object.entries(os.networkInterfaces()).map(([name, all]) => name + all.length) + ''"
    assert task.shell(f'node -p "{script}"') == "lo3\n"
    assert task("socket.if_nameindex()") == [(1, "lo")]
    assert "198.18.0.1/32" in task.shell("PATH=$PATH:/usr/sbin:/sbin ip -o address")
    assert "not supported" in task.shell("PATH=$PATH:/usr/sbin:/sbin ip route")
    assert task("socket.getaddrinfo('api.test', 80, socket.AF_INET, flags=socket.AI_ADDRCONFIG)"
                "[0][4][0]").startswith("198.18.")


def test_the_hosts_unix_sockets_are_closed_unless_granted(task, beside):
    host = task.host
    names = str(host.shown / "socket"), str(host.workspace / "hosts"), "\0cordon-test-outside"
    beside(f"servers = [local_server(name) for name in {names}]")
    connects = [f"local({name!r}).send(b'x')" for name in names]
    assert [task(each) for each in connects] == ["EACCES", "ECONNREFUSED", "ECONNREFUSED"]
    assert beside("select.select(servers, [], [], 0)[0]") == []
    assert [beside(each) for each in connects] == [1, 1, 1]

    assert task(f"local_server('{host.shown}/made')") == "EACCES"
    beside(f"server = local_server('{host.closed}/granted')")
    granted = start(host, *host.policy(f"files: {{sockets: [{host.closed}/granted]}}"))
    assert granted(f"local('{host.closed}/granted').send(b'granted')") == 7
    assert beside("server.accept()[0].recv(9)") == b"granted"

    # A signal can make a program repeat a call that was carried out.
    granted("own = local_server('again')")
    for path in f"{host.closed}/granted", "./again":
        assert granted(f"local('{path}').connect('{path}')") is None
    granted.finish()


@pytest.mark.parametrize("name", ["own", "\0cordon-test-inside"], ids=["path", "abstract"])
def test_its_own_unix_sockets_work_and_only_for_it(task, beside, name):
    assert task(f"""
        server = local_server({name!r})
        peer = local({name!r})
        socket.send_fds(peer, [b"x"], [0])
        len(socket.recv_fds(server.accept()[0], 1, 1)[1])""") == 1
    assert task(f"local_server({name!r})") == "EADDRINUSE"
    assert beside(f"local({name!r})") == "ECONNREFUSED"
    assert task(f"server.close(); local({name!r})") == "ECONNREFUSED"


def test_its_own_servers_behave_as_on_loopback(task):
    assert task("""
        server = socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True)
        port = server.getsockname()[1]
        peers = [socket.create_connection((address, port)) for address in ("127.0.0.1", "::1")]
        arrivals = [server.accept()[1][:2] for _ in peers]
        assert [each[1] for each in arrivals] == [peer.getsockname()[1] for peer in peers]
        [each[0] for each in arrivals]""") == ["::ffff:127.0.0.1", "::1"]
    assert task("select.select([server], [], [], 0)[0]") == []
    assert task("server.setblocking(False); server.accept()") == "EAGAIN"
    assert task("socket.create_server(('127.0.0.1', port))") == "EADDRINUSE"
    assert task("server.close(); socket.create_connection(('127.0.0.1', port))") == "ECONNREFUSED"
    assert task("socket.create_server(('127.0.0.1', port)).close()") is None

    # A worker of Node's cluster gets its listener, and each connection, from another process.
    task.host.write("cluster.js", """
        const cluster = require('cluster'), http = require('http');
        if (cluster.isWorker) http.createServer((_, answer) => answer.end('served')).listen(3000);
        else cluster.fork().on('listening', () => http.get('http://localhost:3000', answer =>
            answer.on('data', text => { console.log(`${text}`); process.exit(); })));""")
    assert task.shell("node cluster.js; NODE_CLUSTER_SCHED_POLICY=none node cluster.js") == (
        "served\nserved\n")


def test_a_wait_to_accept_ends_with_a_connection_a_signal_or_a_shutdown(task):
    task("server = socket.create_server(('127.0.0.1', 0))")
    assert task("""
        threading.Timer(0.05, socket.create_connection, [server.getsockname()]).start()
        server.accept()[1][0]""") == "127.0.0.1"
    assert task("""
        signal.signal(signal.SIGALRM, lambda *_: os.stat(""))
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        server.accept()""") == "ENOENT"
    assert task("""
        threading.Timer(0.05, server.shutdown, [socket.SHUT_RDWR]).start()
        server.accept()""") == "EINVAL"


def test_a_published_port_with_no_server_is_recorded(person):
    port = free_port()
    task = start(person, "--publish", f"{port}:3000")
    assert task("1") == 1 and hear("127.0.0.1", port) == b""
    task("server = socket.create_server(('::1', 3000), family=socket.AF_INET6)")
    task.begin("server.accept()[0].send(b'inside')")
    assert hear("127.0.0.1", port) == b"inside"
    task.finish()
    assert "refused" in person.cordon("audit", "--json").stdout


def test_the_server_reaches_a_sandboxs_port_and_files(person):
    server = serving.Server(person)
    try:
        key = server.make_tenant("team", policy="isolation: landlock")
        made = server.request("POST", "/v2/sandboxes", {"templateID": "base"}, key=key, status=201)
        box = serving.Box(server, made.json, key)
        assert "not open" in visit(box, "/close", status=502).json["message"]
        assert visit(host_guest(box), "/close").content == b"to the end"

        # The guest, too, must do without openat2.
        box.run("mkdir -p ~/tree/locked/inner; chmod 0 ~/tree/locked")
        box.rpc("filesystem.Filesystem/Remove", {"path": "/home/user/tree"})
        box.run("test ! -e ~/tree")
    finally:
        server.close()
