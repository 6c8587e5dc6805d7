"""The Prefect server of a workspace. It runs only during a build or `freshbench ui`, and its history stays on disk.

Prefect's own temporary server would share our process group, so Ctrl-C would stop it first and the client would then
retry for a minute. It would also outlive a parent that is killed. This server has a session of its own, and ends when
its standard input closes.
"""

import logging
import os
import secrets
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx

from freshbench.host.leftovers import scratch_in
from freshbench.host.web import http_client, require_usable_proxies
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.pipeline.executors import server_process
from freshbench.store import cache_folder
from freshbench.store.files import locked

STARTUP_SECONDS = 180
RECORDING_SECONDS = 10
"""The longest that a finished build waits for the server to store its task runs."""

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
_SERVER_SETTINGS = {
    "PREFECT__SERVER_FINAL": "1",
    "PREFECT_SERVER_LOGGING_LEVEL": "ERROR",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "0",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "1",
}


@dataclass(frozen=True)
class PrefectServer:
    url: str
    """That of the UI. The API is at /api."""
    password: str | None = None
    """None for the user's own server, which has its own settings."""
    home: Path | None = None

    def wait_until_ready(self) -> None:
        if self.home:
            seconds, remedy = STARTUP_SECONDS, f"See {self.home / 'server.log'}. You can delete that folder safely."
        else:
            seconds, remedy = 30, "Start that server, or unset PREFECT_API_URL to let freshbench use its own."
        try:
            with http_client(self.url, timeout=seconds) as client:
                client.get(f"{self.url}/api/health")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise InfrastructureError(f"The Prefect server does not answer ({error}).", remedy) from None
        if self.home:
            _mark_as_migrated(self.home)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Inside, flows report to this server. The caller holds the workspace's lock."""
        # These are slow to import, so that happens while the server starts.
        import prefect.flow_engine  # noqa: F401
        from prefect.settings import temporary_settings

        self.wait_until_ready()
        if self.home is None:
            yield
            return
        with temporary_settings({"api.url": f"{self.url}/api", "api.auth_string": self.password}):
            self._close_abandoned_runs()
            try:
                yield
            except Exception:
                self._wait_until_recorded()
                raise
            self._wait_until_recorded()

    def _close_abandoned_runs(self) -> None:
        """A build that was killed could not report its end."""
        crashed = {"type": "CRASHED", "message": "The build was interrupted."}
        with suppress(httpx.HTTPError):
            for kind in ("flow_runs", "task_runs"):
                for run in self._post(f"{kind}/filter", {kind: _UNFINISHED}):
                    self._post(f"{kind}/{run['id']}/set_state", {"state": crashed, "force": True})

    def _wait_until_recorded(self) -> None:
        """Prefect sends the states of tasks from a thread, and the server stores them in order, some time later."""
        from prefect.events import emit_event
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        last = emit_event("freshbench.build.ended", {"prefect.resource.id": "freshbench.build"})
        EventsWorker.drain_all(timeout=RECORDING_SECONDS)
        APILogWorker.drain_all(timeout=RECORDING_SECONDS)
        deadline = time.monotonic() + RECORDING_SECONDS
        with suppress(httpx.HTTPError):
            while last and time.monotonic() < deadline:
                has_arrived = self._post("events/filter", {"filter": {"id": {"id": [str(last.id)]}}})["total"]
                if has_arrived and not self._post("task_runs/count", {"task_runs": _UNFINISHED}):
                    return
                time.sleep(0.05)

    def _post(self, path: str, body: object) -> Any:
        user, _, secret = (self.password or "").partition(":")
        with http_client(self.url, auth=(user, secret), timeout=RECORDING_SECONDS) as client:
            return client.post(f"{self.url}/api/{path}", json=body).raise_for_status().json()


_UNFINISHED = {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}


def silence_prefect() -> None:
    """Call this before Prefect is imported."""
    os.environ.update(_NO_TELEMETRY)
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
    logging.getLogger("EventsWorker").setLevel(logging.CRITICAL)


@contextmanager
def prefect_server(home: Path, *, ui: bool = False, port: int = 0) -> Iterator[PrefectServer]:
    """The server that PREFECT_API_URL names, or else a new one on loopback, which may not be ready yet."""
    silence_prefect()
    require_usable_proxies()
    if os.environ.get("PREFECT_API_URL"):
        yield PrefectServer(os.environ["PREFECT_API_URL"].rstrip("/").removesuffix("/api"))
        return
    os.environ.setdefault("PREFECT_HOME", str(home))
    no_proxy = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = f"{no_proxy},127.0.0.1" if no_proxy else "127.0.0.1"
    password = f"freshbench:{secrets.token_hex(16)}"
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    env |= _NO_TELEMETRY | _SERVER_SETTINGS
    env["PREFECT_HOME"] = str(home)
    env["PREFECT_SERVER_API_AUTH_STRING"] = password
    env["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = str(not _prepare_database(home))
    with ExitStack() as stack:
        if ui:
            env["PREFECT__SERVER_WEBSERVER_ONLY"] = "1"
            env["PREFECT_UI_API_URL"] = "/api"
            env["PREFECT_UI_STATIC_DIRECTORY"] = str(stack.enter_context(scratch_in(home)))
        else:
            env["PREFECT__SERVER_EPHEMERAL"] = "1"
            env["PREFECT_UI_ENABLED"] = "0"
        with _listen(port) as listener, (home / "server.log").open("wb") as log:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", server_process.__name__, str(listener.fileno())],
                env=env,
                cwd=home,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        stack.enter_context(process)
        stack.callback(process.kill)
        yield PrefectServer(url, password, home)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"Port {port} cannot be used: {error.strerror}.", "Give another --port.") from None


def _prepare_database(home: Path) -> bool:
    """Returns whether the database has the schema of the installed Prefect."""
    database = home / "prefect.db"
    with locked(home / ".lock"):
        if _is_intact(database):
            return _marker(home).exists()
        # The history is not worth a failed build.
        for path in (*home.glob("prefect.db*"), _marker(home)):
            path.unlink(missing_ok=True)
        # Making the schema takes three times as long as all the rest of the start.
        return _copy_database(_empty_database(), database)


def _mark_as_migrated(home: Path) -> None:
    _marker(home).touch()
    if not _is_intact(_empty_database()):
        with suppress(sqlite3.Error), closing(_open(home / "prefect.db")) as database:
            if database.execute("SELECT count(*) FROM flow_run").fetchone() == (0,):
                _copy_database(home / "prefect.db", _empty_database())


def _marker(home: Path) -> Path:
    return home / f"schema-{version('prefect')}"


def _empty_database() -> Path:
    return cache_folder() / f"prefect-{version('prefect')}.db"


def _open(database: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{database.absolute().as_uri()}?mode=rw", uri=True)


def _is_intact(database: Path) -> bool:
    with suppress(sqlite3.Error), closing(_open(database)) as connection:
        connection.execute("SELECT 1 FROM flow_run LIMIT 1")
        return bool(connection.execute("PRAGMA quick_check").fetchone() == ("ok",))
    return False


def _copy_database(source: Path, target: Path) -> bool:
    with suppress(OSError, sqlite3.Error), scratch_in(target.parent) as scratch:
        with closing(_open(source)) as original, closing(sqlite3.connect(scratch / "db")) as copy:
            original.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        if _is_intact(scratch / "db"):
            (scratch / "db").replace(target)
            return True
    return False
