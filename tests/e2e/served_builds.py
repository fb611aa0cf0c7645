"""Builds of the server's templates, and their steps."""

import io
import tarfile

from serving import until

HASH = "ab" * 32


def run(line, user=None):
    return {"type": "RUN", "args": [line, user] if user else [line]}


def copy(*arguments):
    return {"type": "COPY", "args": arguments, "filesHash": HASH}


def variables(*arguments):
    return {"type": "ENV", "args": arguments}


class Build:
    """One that is registered, and waits for its steps."""

    def __init__(self, server, name, key=""):
        self.server, self.key = server, key
        made = server.request("POST", "/v3/templates", {"name": name}, key=key, status=202).json
        self.template = f"/templates/{made['templateID']}"
        self.path = f"{self.template}/builds/{made['buildID']}"

    def get(self, path, **options):
        return self.server.request("GET", path, key=self.key, **options).json

    def upload_path(self, digits=HASH):
        url = self.get(f"{self.template}/files/{digits}", status=201)["url"]
        return url.removeprefix(self.server.url)

    def upload(self, *names):
        """An archive of empty files."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for name in names:
                tar.addfile(tarfile.TarInfo(name))
        self.server.request("PUT", self.upload_path(), archive.getvalue(), key=None)

    def start(self, *steps, status=202, **fields):
        body = {"fromTemplate": "base", "steps": steps, **fields}
        return self.server.request("POST", f"/v2{self.path}", body, key=self.key, status=status)

    def status(self, query=""):
        return self.get(f"{self.path}/status?{query}")

    def end(self):
        until(lambda: self.status("limit=1")["status"] != "building")
        return self.status()

    def finish(self, *steps, **fields):
        self.start(*steps, **fields)
        return self.end()

    def hang(self):
        self.start(run("echo begun; sleep 1000"))
        until(lambda: "begun" in self.status()["logs"])


def leftovers(server, tenant):
    """Files of sandboxes, snapshots and uploads."""
    home = server.host.state / "tenants" / tenant
    return [path for area in ("layers", "uploads", "sockets") for path in home.glob(f"{area}/*")]
