"""A forge on loopback: git's own HTTP backend, and the batch API of Git LFS."""

import hashlib
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LFS_ATTRIBUTES = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}


def pointer(content, size=None):
    oid = hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size or len(content)}\n"


def link(repo, path, commit, url):
    """Records a submodule for the next commit, and leaves its folder empty."""
    (repo.path / path).mkdir(parents=True, exist_ok=True)
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    for key, value in (("path", path), ("url", url)):
        repo.git("config", "--file", ".gitmodules", "--", f"submodule.{path}.{key}", value)


class Forge(ThreadingHTTPServer):
    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = root
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lfs = {}
        self.requests = []
        self.status = None
        """If set, it is the answer to every request."""
        self.moved = {}
        """The new address for each start of a path."""
        self.download_url = self.url
        self.gives_single_commits = True

    def store(self, content):
        self.lfs[hashlib.sha256(content).hexdigest()] = content
        return pointer(content)


@contextmanager
def running_forge(root):
    with Forge(root) as forge:
        threading.Thread(target=forge.serve_forever, args=(0.01,), daemon=True).start()
        yield forge
        forge.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        forge = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        forge.requests.append((self.path, dict(self.headers)))
        old = next((start for start in forge.moved if self.path.startswith(start)), None)
        if forge.status:
            self._reply(forge.status)
        elif old:
            self._reply(301, headers={"Location": forge.moved[old] + self.path.removeprefix(old)})
        elif self.path.endswith(".git/info/lfs/objects/batch"):
            self._reply(200, json.dumps({"objects": list(map(self._offer, json.loads(body)["objects"]))}).encode())
        elif self.path.startswith("/download/"):
            is_signed = self.headers["X-Signature"] == "signed"
            self._reply(200 if is_signed else 403, forge.lfs[self.path.removeprefix("/download/")])
        else:
            self._git(body)

    do_POST = do_GET

    def _offer(self, wanted):
        if wanted["oid"] not in self.server.lfs:
            return {**wanted, "error": {"code": 404, "message": "No such object"}}
        action = {"href": f"{self.server.download_url}/download/{wanted['oid']}", "header": {"X-Signature": "signed"}}
        return {**wanted, "actions": {"download": action}}

    def _git(self, body):
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            # In the first version of the protocol, a server gives only the commits at its refs.
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", "") if self.server.gives_single_commits else "",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True, check=False).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._reply(int(headers.pop("Status", "200")[:3]), content, headers)

    def _reply(self, status, content=b"", headers=None):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
