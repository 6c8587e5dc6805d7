"""What Debian's registry does not show: tokens, redirects, and wrong bytes."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from freshbench.model.errors import InfrastructureError, InputError
from freshbench.sandbox import Layers
from freshbench.sandbox.oci import Blob
from freshbench.sandbox.registry import Registry, repository_name

CONTENT = b"a layer"


@pytest.fixture
def address(tmp_path, monkeypatch):
    login = base64.b64encode(b"me:secret").decode()

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            given, port = self.headers.get("Authorization"), self.server.server_port
            status, headers, body = 200, {}, CONTENT
            if self.path.startswith("/token"):
                is_right = given == f"Basic {login}" and "scope=repository%3Ab%3Apull" in self.path
                status, body = (200, b'{"token": "T"}') if is_right else (401, b"")
            elif self.path == "/storage":
                status = 400 if given else 200
            elif given == "Bearer T":
                status, headers = 307, {"Location": f"http://localhost:{port}/storage"}
            else:
                challenge = f'Bearer realm="http://127.0.0.1:{port}/token",service="s",scope="repository:b:pull"'
                status, headers = 401, {"WWW-Authenticate": challenge}
            self.send_response(status)
            for key, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        (tmp_path / "config.json").write_text(json.dumps({"auths": {host: {"auth": login}}}))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        yield f"{host}/b"
        server.shutdown()


def test_a_token_is_fetched_and_is_not_sent_on_to_the_storage(address, tmp_path):
    with Registry(address) as registry:
        registry.pull("name", Blob.of(CONTENT), Layers(tmp_path))
    assert (tmp_path / "name.tar").read_bytes() == CONTENT


@pytest.mark.parametrize("promised", [b"A layer", b"a"])
def test_other_bytes_are_not_kept(address, tmp_path, promised):
    with Registry(address) as registry, pytest.raises(InfrastructureError, match="another digest"):
        registry.pull("name", Blob.of(promised), Layers(tmp_path / "layers"))
    assert list((tmp_path / "layers").iterdir()) == []


def test_no_remote_stops_the_request(address, tmp_path, monkeypatch):
    monkeypatch.setattr("freshbench.sandbox.registry.may_contact", lambda host: host != "localhost")
    with Registry(address) as registry, pytest.raises(InputError, match="NO_REMOTE"):
        registry.pull("name", Blob.of(CONTENT), Layers(tmp_path))


@pytest.fixture
def strict(tmp_path, monkeypatch):
    """A registry that answers 403 to a token of too small a scope. It first sends the `failures` of each method."""
    state = SimpleNamespace(failures={}, stored=[])

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def answer(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            token = self.headers.get("Authorization")
            if self.path.startswith("/token"):
                return 200, {}, json.dumps({"token": "push" if "push" in self.path else "pull"}).encode()
            if token is None:
                realm = f"http://127.0.0.1:{self.server.server_port}/token"
                return 401, {"WWW-Authenticate": f'Bearer realm="{realm}",scope="repository:b:pull"'}, b""
            if state.failures.get(self.command):
                return state.failures[self.command].pop(0)
            if self.command in ("GET", "HEAD"):
                return (200, {}, CONTENT) if self.command == "GET" else (404, {}, b"")
            if token != "Bearer push":
                return 403, {}, b""
            if self.command == "PUT":
                state.stored.append(content)
            return 202, {"Location": "/v2/b/blobs/uploads/1"}, b""

        def do_GET(self):
            status, headers, body = self.answer()
            self.send_response(status)
            for key, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(body)

        do_HEAD = do_POST = do_PUT = do_GET

    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with Registry(f"127.0.0.1:{server.server_port}/b") as state.registry:
            yield state
        server.shutdown()


def upload(strict):
    strict.registry.upload(Blob.of(CONTENT), lambda: [CONTENT])


def test_a_push_asks_for_a_token_that_may_push(strict, tmp_path):
    strict.registry.pull("name", Blob.of(CONTENT), Layers(tmp_path))
    upload(strict)
    assert strict.stored == [CONTENT]


def test_an_error_has_the_registry_s_own_words(strict):
    strict.failures["POST"] = [(404, {}, b'{"code": "NAME_UNKNOWN"}'), (403, {}, b"quota exceeded")]
    with pytest.raises(InfrastructureError, match=r"(?s)NAME_UNKNOWN.*created before the first push"):
        upload(strict)
    with pytest.raises(InputError, match="quota exceeded"):
        upload(strict)


def test_a_busy_registry_is_asked_again_when_it_says_so(strict, tmp_path, monkeypatch):
    waits = []
    monkeypatch.setattr("freshbench.sandbox.registry.time", SimpleNamespace(sleep=waits.append), raising=False)
    strict.failures["GET"] = [(503, {}, b""), (200, {"Content-Length": len(CONTENT)}, CONTENT[:2])]
    strict.registry.pull("name", Blob.of(CONTENT), Layers(tmp_path))
    strict.failures["PUT"] = [(429, {"Retry-After": "7"}, b"")]
    upload(strict)
    assert (strict.stored, waits) == ([CONTENT], [0.5, 1, 7])


def test_a_registry_that_stays_busy_is_given_up(strict):
    strict.failures["HEAD"] = [(503, {"Retry-After": "0"}, b"")] * 6
    with pytest.raises(InfrastructureError, match="503"):
        upload(strict)
    assert len(strict.failures["HEAD"]) == 1


def test_a_name_has_a_host_and_no_tag():
    assert repository_name(" https://Registry.example.com:5000/Team/bench/") == "registry.example.com:5000/team/bench"
    for name in ("", "team/bench", "example.com", "example.com/a:1", "example.com/../a", "me:pw@example.com/a"):
        with pytest.raises(InputError):
            repository_name(name)
