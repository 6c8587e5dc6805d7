"""An OpenAI-compatible server on loopback, with scripted answers."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

USAGE = {"prompt_tokens": 900, "completion_tokens": 100}


def completion(content, finish_reason="stop", usage=USAGE):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish_reason}], "usage": usage}


def in_turn(*replies):
    """The last one is repeated."""
    left = list(replies)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


@contextmanager
def chat_server():
    """Set `answer` to a function from a request's JSON to a status, a body and optionally headers."""
    chat = SimpleNamespace(requests=[], answer=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            chat.requests.append(SimpleNamespace(path=self.path, key=self.headers["Authorization"], json=asked))
            status, body, *headers = chat.answer(asked)
            with suppress(ConnectionError):
                self.send_response(status)
                for header in dict(*headers).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        chat.url = f"http://127.0.0.1:{server.server_port}/v1"
        try:
            yield chat
        finally:
            server.shutdown()
