"""Scripted agents, and a scripted model behind an OpenAI-style server on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from shlex import quote

# It runs the commands that the file `steps` lists for its task, and logs them as mini-swe-agent 1 does.
SCRIPT = """\
#!/usr/bin/env python
import json, os, subprocess, sys

steps = json.loads(open(os.path.dirname(__file__) + "/steps").read()[::-1]).get(os.environ["FRESHBENCH_TASK"], ["ls"])
messages = [{"role": "system", "content": "Solve it."}, {"role": "user", "content": sys.stdin.read()}]
for command in steps:
    done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    seen = f"<returncode>{done.returncode}</returncode>\\n<output>\\n{done.stdout}</output>"
    messages += [{"role": "assistant", "content": f"```bash\\n{command}\\n```"}, {"role": "user", "content": seen}]
os.makedirs(os.environ["FRESHBENCH_TRAJECTORY"])
with open(os.environ["FRESHBENCH_TRAJECTORY"] + "/run.traj.json", "w") as log:
    json.dump({"trajectory_format": "mini-swe-agent-1", "info": {}, "messages": messages}, log)
"""


def scripted(folder, steps):
    """The options of `run` for an agent with these commands for each task."""
    folder.mkdir(exist_ok=True)
    # Backwards, since the steps stand for what a model works out. In plain text they would be an exposure.
    (folder / "steps").write_text(json.dumps(steps)[::-1])
    (folder / "solve").write_text(SCRIPT)
    (folder / "solve").chmod(0o755)
    return "--agent=solve", "--file", folder / "solve", "--file", folder / "steps", "--name", folder.name


def writing(path, text):
    return f"printf %s {quote(text)} > {path}"


@contextmanager
def model_server(commands):
    """Answers the nth turn with the nth command, and with 401 past the last. Yields its address and the keys seen."""
    keys = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            keys.append(self.headers["Authorization"])
            turn = sum(message["role"] == "assistant" for message in asked["messages"])
            status, answer = 401, {"error": {"message": f"Incorrect key: {keys[-1]}", "type": "invalid_api_key"}}
            if turn < len(commands):
                function = {"name": "bash", "arguments": json.dumps({"command": commands[turn]})}
                call = {"id": f"call{turn}", "type": "function", "function": function}
                message = {"role": "assistant", "content": "Next.", "tool_calls": [call]}
                status, answer = (
                    200,
                    {
                        "id": "1",
                        "object": "chat.completion",
                        "created": 1,
                        "model": asked["model"],
                        "choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}],
                        "usage": {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010},
                    },
                )
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", keys
        finally:
            server.shutdown()
