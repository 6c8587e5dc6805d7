"""The `Agent` protocol, and the two kinds of agent: a shell command and mini-swe-agent."""

import importlib.util
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

from freshbench.evaluate.agent_session import AgentSession, ExecResult
from freshbench.evaluate.secret_masks import SecretMasks, secrets_in
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.model.results import TrialBudget
from freshbench.sandbox.line_exchange import Conversation, talking_to

MINI_SWE_AGENT = "mini-swe-agent"
START_SECONDS = 300
# Without the first variable, LiteLLM downloads a list of prices when it is imported.
_QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY": "False", "MSWEA_SILENT_STARTUP": "1"}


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
