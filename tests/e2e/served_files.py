"""Requests for the files of a served sandbox, and for those of a volume."""

import base64
import hashlib
import socket
from urllib.parse import urlencode

import pytest

from serving import until

RAW = {"Content-Type": "application/octet-stream"}
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}

# For what is the same whoever runs the server.
once = pytest.mark.parametrize("server", ["user"], indirect=True)


def read(box, path, headers={}, **options):
    return box.request("GET", "/files?" + urlencode({"path": path}), None, headers, **options)


def write(box, path, body, headers=RAW, **options):
    return box.request("POST", "/files?" + urlencode({"path": path}), body, headers, **options)


def form(*files):
    head = '--edge\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n'
    return b"".join(head.format(name).encode() + content + b"\r\n"
                    for name, content in files) + b"--edge--\r\n"


def signed(box, path, operation="read", **fields):
    parts = [path, operation, fields.get("username", ""), box.record["envdAccessToken"]]
    parts += [str(fields["signature_expiration"])] if "signature_expiration" in fields else []
    digest = base64.b64encode(hashlib.sha256(":".join(parts).encode()).digest()).decode()
    return "/files?" + urlencode({"path": path, "signature": "v1_" + digest.rstrip("="), **fields})


def begin(server, method, target, headers, size=0, sent=b""):
    """Returns the socket of a request whose body may be unfinished, and whose answer is unread."""
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    client = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    client.sendall(f"{method} {target} HTTP/1.1\r\nHost: x\r\n{fields}"
                   f"Content-Length: {size}\r\n\r\n".encode() + sent)
    return client


class Volume:
    def __init__(self, server, name, key=""):
        self.server = server
        self.record = server.request("POST", "/volumes", {"name": name}, key=key, status=201).json
        self.id, self.token = self.record["volumeID"], self.record["token"]
        [self.directory] = server.host.state.glob(f"tenants/*/volumes/{self.id}")

    def begin_upload(self, path, size, sent):
        """Returns its socket, once some of it is on the disk."""
        target = f"/volumecontent/{self.id}/file?force=true&path={path}"
        client = begin(self.server, "PUT", target, {"Authorization": f"Bearer {self.token}"}, size,
                       bytes(sent))
        until(lambda: any(draft.stat().st_size == sent for draft in self.directory.glob(".c*")))
        return client

    def request(self, method, kind, path, body=None, status=range(200, 300), token="", **query):
        target = f"/volumecontent/{self.id}/{kind}?" + urlencode({"path": path, **query})
        headers = {"Authorization": f"Bearer {token or self.token}"}
        return self.server.request(method, target, body, headers, key=None, status=status)
