"""A small npm registry on loopback, which answers `GET /NAME` and `GET /NAME/-/FILE.tgz` as npm's documentation says.

As a script, it serves Debian's Node.js modules, so that real projects without a lock file get real test runners:

    python tests/support/npm_registry.py --port 4873 --debian / --satisfy path/to/package.json
"""

import argparse
import base64
import gzip
import hashlib
import io
import json
import os
import re
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

LONG_AGO = "2020-01-01T00:00:00.000Z"
_ONLY_IN_DEBIANS_NODE = b"process.config.variables.node_relative_path"
_REQUIRED = re.compile(rb"""require\(["']((?:@[\w.-]+/)?\w[\w.-]*)""")


def tarball(files):
    """The same files give the same bytes."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as tar:
        for name, text in sorted(files.items()):
            content = text.encode() if isinstance(text, str) else text
            member = tarfile.TarInfo(f"package/{name}")
            member.size, member.mode = len(content), 0o755 if content.startswith(b"#!") else 0o644
            tar.addfile(member, io.BytesIO(content))
    return gzip.compress(stream.getvalue(), 1, mtime=0)


class NpmRegistry:
    def __init__(self):
        self.url = ""
        self.token = None
        """If set, requests need it."""
        self.requests = []
        self.tarballs = {}
        self._versions = {}
        self._times = {}

    def publish(self, name, version, files=None, /, *, time=LONG_AGO, **fields):
        """Without an index.js among the files, the package exports its name and version."""
        manifest = {**fields, "name": name, "version": version}
        index = f"module.exports = {json.dumps(f'{name}@{version}')};\n"
        content = tarball({"index.js": index, **(files or {}), "package.json": json.dumps(manifest)})
        self.tarballs[self.path(name, version)] = content
        integrity = f"sha512-{base64.b64encode(hashlib.sha512(content).digest()).decode()}"
        dist = {"integrity": integrity, "shasum": hashlib.sha1(content).hexdigest()}
        self._versions.setdefault(name, {})[version] = {**manifest, "dist": dist}
        self._times.setdefault(name, {})[version] = time

    @staticmethod
    def path(name, version):
        return f"{name}/-/{name.rpartition('/')[2]}-{version}.tgz"

    def integrity(self, name, version):
        return self._versions[name][version]["dist"]["integrity"]

    def packument(self, name):
        if name not in self._versions:
            return None
        versions = {
            version: {**manifest, "dist": {**manifest["dist"], "tarball": self.url + self.path(name, version)}}
            for version, manifest in self._versions[name].items()
        }
        return {"name": name, "dist-tags": {"latest": [*versions][-1]}, "versions": versions, "time": self._times[name]}

    def answer(self, path, authorization):
        self.requests.append(path)
        if self.token and authorization != f"Bearer {self.token}":
            return 401, b'{"error": "Unauthorized"}'
        packument = self.packument(path.partition("/-/")[0])
        if path in self.tarballs:
            return 200, self.tarballs[path]
        if packument and "/-/" not in path:
            return 200, json.dumps(packument).encode()
        return 404, b'{"error": "Not found"}'

    @contextmanager
    def serving(self, port=0):
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, body = registry.answer(unquote(self.path[1:]), self.headers["Authorization"])
                self.send_response(status)
                self.send_header("Content-Type", "application/json" if body[:1] == b"{" else "application/octet-stream")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
            server.socket.listen(128)
            self.url = f"http://127.0.0.1:{server.server_port}/"
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()


class DebianRegistry(NpmRegistry):
    """Packs a module of Debian's when it is first asked for. `root` is `/`, or a folder with unpacked .deb files.

    Debian has one version of each module and patches the others to fit, so every dependency's range becomes `*`.
    """

    def __init__(self, root="/"):
        super().__init__()
        self._root = Path(root).resolve()
        self._folders = [self._root / "usr/share/nodejs", *self._root.glob("usr/lib/*/nodejs")]
        self._claimed = {}
        self._lock = threading.Lock()

    def satisfy(self, manifest):
        """Offer each dependency of a package.json at the version that it asks for. One that Debian lacks is empty."""
        for section in ("dependencies", "devDependencies", "peerDependencies"):
            for name, spec in manifest.get(section, {}).items():
                numbers = re.search(r"\d+(?:\.\d+){0,2}(-[\w.]+)?|$", spec)[0] or "1"
                self._claimed.setdefault(name, set()).add(numbers + ".0" * (2 - min(2, numbers.count("."))))

    def packument(self, name):
        with self._lock:
            if name not in self._versions:
                self._pack(name)
        return super().packument(name)

    def _find(self, name):
        folders = (self._real(folder / name) for folder in self._folders if ".." not in name)
        return next((folder for folder in folders if self._real(folder / "package.json").is_file()), None)

    def _real(self, path):
        real = Path(os.path.realpath(path))
        return real if real.is_relative_to(self._root) else Path(os.path.realpath(f"{self._root}{real}"))

    def _files(self, folder, above=()):
        for child in sorted(folder.iterdir()):
            real = self._real(child)
            if real.is_file():
                yield child.name, real.read_bytes().replace(_ONLY_IN_DEBIANS_NODE, b"'lib/node_modules'")
            elif real.is_dir() and real not in (*above, folder):
                yield from ((f"{child.name}/{name}", data) for name, data in self._files(real, (*above, folder)))

    def _pack(self, name):
        files = dict(self._files(folder)) if (folder := self._find(name)) else {}
        manifest = json.loads(files.get("package.json", "{}"))
        bundled = {match[1] for path in files if (match := re.match(r"node_modules/((?:@[^/]+/)?[^/.][^/]*)/", path))}
        code = (content for path, content in files.items() if path.endswith("js"))
        used = {found.decode() for content in code for found in _REQUIRED.findall(content)}
        needed = {other for other in used.union(manifest.get("dependencies", ())) - {name} if self._find(other)}
        for key in ("scripts", "engines", "devDependencies", "peerDependencies", "optionalDependencies", "time"):
            manifest.pop(key, None)
        manifest |= {"dependencies": dict.fromkeys(sorted(needed | bundled), "*"), "bundleDependencies": [*bundled]}
        own = [re.match(r"\d+\.\d+\.\d+|", manifest.get("version", ""))[0] or "1.0.0"] if files else []
        for version in [*own, *sorted(self._claimed.get(name, ()))]:
            self.publish(name, version, files, **manifest)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--debian", default="/", help="the folder that holds usr/share/nodejs")
    parser.add_argument("--satisfy", type=Path, nargs="*", default=[], help=DebianRegistry.satisfy.__doc__)
    options = parser.parse_args()
    registry = DebianRegistry(options.debian)
    for path in options.satisfy:
        registry.satisfy(json.loads(path.read_bytes()))
    with registry.serving(options.port):
        print(f"export npm_config_registry={registry.url}", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
