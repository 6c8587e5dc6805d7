"""A package index on loopback, with upload dates."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def wheel(name, version, requires=(), files=None):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    contents = {
        **(files or {f"{name}.py": f"VERSION = {version!r}\n"}),
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {line}\n" for line in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, content in contents.items():
            archive.writestr(path, content)
    return f"{name}-{version}-py3-none-any.whl", packed.getvalue()


def sdist(name, version, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return f"{name}-{version}.tar.gz", packed.getvalue()


class Index:
    def __init__(self):
        self.files = {}
        self.sizes = {}
        """The size that the index claims for the files of a package."""
        self.down = False
        self.fault = lambda path: None
        """May return a status, a body and a promised length, which are sent instead of the answer."""
        self.asked = []
        index = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                index.asked.append(self.path)
                kind, body = index.answer(self.path)
                status, length = 500 if index.down else 200 if body else 404, len(body)
                if fault := index.fault(self.path):
                    kind, (status, body, length) = "text/html", fault
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(length))
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}/simple"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, file, uploaded="2025-01-01"):
        self.files[file[0]] = (file[1], f"{uploaded}T00:00:00Z")

    def answer(self, path):
        _, folder, name, *_ = path.split("/")
        if folder == "files":
            return "application/octet-stream", self.files[name][0]
        files = [
            {"filename": file, "url": f"/files/{file}", "upload-time": date, "hashes": _hashes(content)}
            | {"size": self.sizes.get(name, len(content))}
            for file, (content, date) in self.files.items()
            if file.startswith(f"{name.replace('-', '_')}-")
        ]
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
        return "application/vnd.pypi.simple.v1+json", json.dumps(page).encode() if files else b""

    def close(self):
        self.server.shutdown()
        self.server.server_close()


def _hashes(content):
    return {"sha256": hashlib.sha256(content).hexdigest()}
