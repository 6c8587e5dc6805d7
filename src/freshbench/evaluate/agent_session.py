"""An agent's sandbox session, the `Agent` protocol, and the two kinds of agent: a shell command and mini-swe-agent.

The other end of a session is graders/solving/serve.py, which runs inside the sandbox.
"""

import base64
import importlib.util
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from freshbench.evaluate.agent_inputs import FILES, AgentInputs
from freshbench.evaluate.secret_masks import SecretMasks, secrets_in
from freshbench.grade import MAX_PATCH_MB, limits_of
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.network import NetworkPolicy
from freshbench.model.results import TrialBudget
from freshbench.model.task import ValidTask
from freshbench.sandbox import Job, Runtime
from freshbench.sandbox.conversation import Conversation, talking_to

STATEMENT = "/job/statement.md"
TRAJECTORY = "/job/trajectory"
USAGE = "/job/usage.json"
MAX_LOG_MB = 64
REPLY_GRACE_SECONDS = 600
MINI_SWE_AGENT = "mini-swe-agent"
START_SECONDS = 300
# Without the first variable, LiteLLM downloads a list of prices when it is imported.
_QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY": "False", "MSWEA_SILENT_STARTUP": "1"}


class ExecResult(NamedTuple):
    status: int
    timed_out: bool
    stdout: bytes = b""
    stderr: bytes = b""
    trajectory: bytes | None = None
    """The log of an agent that runs on the host."""


class Submission(NamedTuple):
    """What is collected from the sandbox when the agent has finished."""

    patch: bytes
    no_patch: str | None
    """Why no diff could be taken."""
    left_out: list[str]
    """New or changed paths that are not in the diff."""
    logs: dict[str, bytes]
    unread_logs: list[str]


class AgentSession:
    def __init__(self, conversation: Conversation, statement: str, env: Mapping[str, str]) -> None:
        self.conversation = conversation
        self.statement = statement
        self._env = env

    def run(self, command: str, seconds: float, *, env: Mapping[str, str], is_step: bool = False) -> ExecResult:
        """Run a whole agent with the statement as its input, or one step with no input and a short, merged output."""
        reply = self.request(
            "run",
            seconds,
            command=command,
            env={**env, **self._env},
            seconds=seconds,
            stdin="/dev/null" if is_step else STATEMENT,
            limit=2**20 if is_step else MAX_LOG_MB * 2**20,
            merge=is_step,
        )
        return ExecResult(reply["status"], reply["timed_out"], *map(base64.b64decode, reply["outputs"]))

    def finish(self, log_paths: Sequence[str], masks: SecretMasks) -> Submission:
        """End every process, and collect the diff and the logs. The secrets in `masks` are sent to the sandbox."""
        limits = {"limit": MAX_LOG_MB * 2**20, "patch_limit": MAX_PATCH_MB * 2**20}
        reply = self.request("finish", 0, paths=log_paths, secrets=list(map(_base64, masks.forms)), **limits)
        logs = {path: base64.b64decode(content) for path, content in reply["files"].items()}
        patch = base64.b64decode(reply.get("patch", ""))
        return Submission(patch, reply.get("no_patch"), reply.get("left_out", []), logs, reply["not_taken"])

    def request(self, kind: str, expected_seconds: float, /, **fields: Any) -> Any:
        self.conversation.tell(json.dumps({"do": kind, **fields}).encode())
        try:
            return json.loads(self.conversation.hear(expected_seconds + REPLY_GRACE_SECONDS))
        except (TimeoutError, ValueError):
            raise InfrastructureError("The agent's sandbox stopped answering.") from None
        except InfrastructureError as error:
            raise InfrastructureError(f"The agent's sandbox failed. {error.cause}") from None


@contextmanager
def open_session(
    runtime: Runtime, task: ValidTask, trial: int, network: NetworkPolicy, inputs: AgentInputs
) -> Iterator[AgentSession]:
    """The sandbox gets only the task's snapshot, statement and id. Variables and keys reach it on standard input."""
    stack = task.snapshot.stack
    job = replace(Job.of_script("solving/serve.py", limits_of(task.validation), {}, inputs.archives), network=network)
    env = {
        "PATH": f"{stack.env['PATH']}:{FILES}",
        **inputs.env,
        "FRESHBENCH_TASK": task.id,
        "FRESHBENCH_TRIAL": str(trial),
        "FRESHBENCH_STATEMENT": STATEMENT,
        "FRESHBENCH_TRAJECTORY": TRAJECTORY,
        "FRESHBENCH_USAGE": USAGE,
    }
    files = {**inputs.secret_files, STATEMENT: task.candidate.statement.encode(errors="replace")}
    with runtime.converse(stack, job) as conversation:
        session = AgentSession(conversation, task.candidate.statement, env)
        session.request("start", 0, files={path: _base64(content) for path, content in files.items()})
        yield session


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


class Agent(Protocol):
    harness: str
    model: str | None
    budget: TrialBudget
    identity: object
    """Everything else that the agent's results depend on. It goes into the run's digest."""
    secrets: Sequence[str]
    texts: Mapping[str, str]
    """What the user wrote for the agent, such as its command or its prompts, keyed by a description."""

    def solve(self, session: AgentSession) -> ExecResult: ...

    def stop(self) -> None:
        """End any process that the agent runs on the host."""


class CommandAgent:
    """A shell command that runs inside the sandbox."""

    def __init__(self, command: str, model: str | None, budget: TrialBudget, masks: SecretMasks) -> None:
        if not command.strip():
            raise InputError("--agent is empty.", "Give a shell command, or mini-swe-agent.")
        self.command = command
        self.model = model
        self.budget = budget
        self.secrets: Sequence[str] = secrets_in(command)
        self.harness = masks.plus(self.secrets).text(command)
        self.identity: object = self.harness
        self.texts: Mapping[str, str] = {"--agent": command}

    def solve(self, session: AgentSession) -> ExecResult:
        env = {"FRESHBENCH_SECONDS": str(self.budget.seconds), "FRESHBENCH_MODEL": self.model or ""}
        return session.run(self.command, self.budget.seconds, env=env)

    def stop(self) -> None:
        """The command ends with its sandbox."""


class MiniSweAgent:
    """Calls its model from the host, and only its commands enter the sandbox.

    Each trial runs in its own worker process, so that a call to the model can be cut off.
    """

    def __init__(self, model: str | None, budget: TrialBudget, configs: Sequence[str]) -> None:
        if importlib.util.find_spec("minisweagent") is None:
            raise InputError(f"{MINI_SWE_AGENT} is not installed.", "Run: pip install 'freshbench[mini]'")
        self._running: set[subprocess.Popen[bytes]] = set()
        self._options = {"model": model, "configs": list(configs), "cost": budget.cost, "steps": budget.steps}
        with self._start_worker() as (_, description):
            self.harness = f"{MINI_SWE_AGENT} {description['version']}, settings {description['settings'][:8]}"
            self.model: str | None = description["model"]
            self.budget = TrialBudget(seconds=budget.seconds, cost=description["cost"], steps=description["steps"])
            self.identity: object = description["settings"]
            self.secrets: Sequence[str] = description["secrets"]
            self.texts: Mapping[str, str] = {f"the settings of {MINI_SWE_AGENT}": "\n".join(description["texts"])}

    def solve(self, session: AgentSession) -> ExecResult:
        trajectory = None
        with self._start_worker() as (worker, description):
            if description["settings"] != self.identity:
                raise InputError(
                    f"The settings of {MINI_SWE_AGENT} changed during the run.",
                    "Restore the settings to resume the run.",
                )
            deadline = time.monotonic() + self.budget.seconds
            worker.tell(json.dumps(session.statement).encode())
            while True:
                try:
                    message = json.loads(worker.hear(deadline - time.monotonic()))
                except TimeoutError:
                    return ExecResult(0, True, b"", worker.log, trajectory)
                trajectory = json.dumps(message["trajectory"], indent=1).encode()
                if "failure" in message:
                    cause = f"{MINI_SWE_AGENT} could not continue: {message['failure']}"
                    raise InfrastructureError(cause, "Check the model's name, key and quota, and run again to resume.")
                if "ended" in message:
                    return ExecResult(int(message["ended"] != "Submitted"), False, b"", worker.log, trajectory)
                remaining = deadline - time.monotonic()
                if remaining <= 0:
                    return ExecResult(0, True, b"", worker.log, trajectory)
                if "command" in message:
                    seconds = min(message["seconds"], remaining)
                    step = session.run(message["command"], seconds, env=message["env"], is_step=True)
                    output = step.stdout.decode(errors="replace")
                    worker.tell(json.dumps([output, step.status, step.timed_out]).encode())

    def stop(self) -> None:
        for process in list(self._running):
            process.kill()

    @contextmanager
    def _start_worker(self) -> Iterator[tuple[Conversation, Any]]:
        command = [sys.executable, "-P", "-m", f"{__package__}.mini_swe_agent_worker"]
        with talking_to(command, 2**30, {**_QUIET, **os.environ}) as (process, worker), ExitStack() as stack:
            self._running.add(process)
            stack.callback(self._running.discard, process)
            worker.tell(json.dumps(self._options).encode())
            try:
                description = json.loads(worker.hear(START_SECONDS))
            except TimeoutError:
                raise InfrastructureError(f"{MINI_SWE_AGENT} did not start in {START_SECONDS} s.") from None
            if "failure" in description:
                raise InputError(
                    f"{MINI_SWE_AGENT} cannot start: {description['failure']}", "Check --model and --mini-config."
                )
            yield worker, description
