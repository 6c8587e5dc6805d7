"""What Debian's registry does not show: tokens, redirects, and wrong bytes."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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
        threading.Thread(target=server.serve_forever, daemon=True).start()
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


def test_a_name_has_a_host_and_no_tag():
    assert repository_name(" https://Registry.example.com:5000/Team/bench/") == "registry.example.com:5000/team/bench"
    for name in ("", "team/bench", "example.com", "example.com/a:1", "example.com/../a", "me:pw@example.com/a"):
        with pytest.raises(InputError):
            repository_name(name)
