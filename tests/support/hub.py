"""As much of a dataset hub as its libraries need to stream one dataset, or to push one."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

NAME = "acme/code"


@contextmanager
def hub(files):
    """Yields its address, and the list of the files that are downloaded."""
    downloads = []

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def answer(self):
            path = unquote(urlsplit(self.path).path)
            commit = hashlib.sha1(repr(files).encode()).hexdigest()
            listing = [{"type": "file", "path": name, "size": len(data), "oid": commit} for name, data in files.items()]
            status, headers = 200, {"X-Repo-Commit": commit}
            if NAME not in path:
                status, body, headers = 404, b"", {"X-Error-Code": "RepoNotFound"}
            elif re.fullmatch(rf"/api/datasets/{NAME}(/revision/\w+)?", path):
                body = json.dumps({"id": NAME, "sha": commit, "siblings": [{"rfilename": n} for n in files]}).encode()
            elif re.search(r"/(tree|paths-info)/\w+/?$", path):
                asked = unquote(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
                body = json.dumps([entry for entry in listing if not asked or entry["path"] in asked]).encode()
            elif "/resolve/" in path and (name := path.rpartition("/")[2]) in files:
                body, headers["ETag"] = files[name], f'"{commit}"'
                if self.command == "GET":
                    downloads.append(name)
                if part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                    status, body = 206, body[int(part[1]) : int(part[2]) + 1]
            else:
                status, body, headers["X-Error-Code"] = 404, b"", "EntryNotFound"
            self.send_response(status)
            for key, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(key, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_POST = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", downloads
        server.shutdown()


@contextmanager
def writable_hub():
    """One dataset that takes commits and tags from the token "right". Yields its address and its state."""
    state = SimpleNamespace(private=None, files={}, tags={})
    commit = "c" * 40

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def answer(self):
            path, sent = unquote(urlsplit(self.path).path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = (
                (200, self.result(path, sent)) if self.headers.get("Authorization") == "Bearer right" else (401, {})
            )
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            digest = hashlib.sha1(body).hexdigest()
            for key, value in {"Content-Length": len(body), "X-Repo-Commit": digest, "ETag": f'"{digest}"'}.items():
                self.send_header(key, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        def result(self, path, sent):
            url = f"http://127.0.0.1:{self.server.server_port}/datasets/acme/bench"
            if path.endswith("/repos/create") and state.private is None:
                asked = json.loads(sent)
                state.private = asked.get("private") or asked.get("visibility") == "private"
            if path.endswith("/settings"):
                state.private = json.loads(sent)["visibility"] == "private"
            if path.endswith("/refs"):
                tags = [{"name": name, "ref": f"refs/tags/{name}", "targetCommit": commit} for name in state.tags]
                return {"branches": [], "converts": [], "tags": tags}
            if "/tree/" in path:
                return [{"type": "file", "path": name, "size": 1, "oid": commit} for name in state.files]
            if "/preupload/" in path:
                return {
                    "files": [
                        {**file, "uploadMode": "regular", "shouldIgnore": False} for file in json.loads(sent)["files"]
                    ]
                }
            if "/resolve/" in path:
                return state.tags[path.split("/")[-2]][path.split("/")[-1]]
            if "/tag/" in path:
                state.tags[json.loads(sent)["tag"]] = dict(state.files)
            for line in map(json.loads, sent.splitlines() if "/commit/" in path else ()):
                if line["key"] == "file":
                    state.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del state.files[line["value"]["path"]]
            known = {"id": "acme/bench", "private": state.private, "sha": commit, "url": url}
            return {**known, "commitUrl": f"{url}/commit/{commit}", "commitOid": commit}

        do_GET = do_HEAD = do_POST = do_PUT = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", state
        server.shutdown()
