"""A private Prefect server that lives exactly as long as the build.

Prefect's own temporary server shares our process group, so Ctrl-C stops it first and the client then retries
against a dead port for a minute; and it outlives a parent that is killed. This one has a session of its own,
and ends when its standard input closes.
"""

import logging
import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import httpx

from freshbench.host.leftovers import scratch_in
from freshbench.host.web import http_client, require_usable_proxies
from freshbench.model.errors import InfrastructureError
from freshbench.pipeline.executors import server_process
from freshbench.store import cache_folder

STARTUP_SECONDS = 180
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}
_SERVER = {
    "PREFECT_UI_ENABLED": "0",
    "PREFECT__SERVER_EPHEMERAL": "1",
    "PREFECT__SERVER_FINAL": "1",
    "PREFECT_SERVER_LOGGING_LEVEL": "ERROR",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "0",
}


def hush() -> None:
    """Before Prefect is imported."""
    os.environ.update(_NO_TELEMETRY)
    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "CRITICAL")
    logging.getLogger("EventsWorker").setLevel(logging.CRITICAL)


@contextmanager
def prefect_api(home: Path) -> Iterator[None]:
    """Inside, flows report to the server that PREFECT_API_URL names, or else to one of our own."""
    hush()
    require_usable_proxies()
    if url := os.environ.get("PREFECT_API_URL"):
        _require_answer(url, 30, "Start that server, or unset PREFECT_API_URL to let freshbench use its own.")
        yield
        return
    os.environ.setdefault("PREFECT_HOME", str(home))
    os.environ["no_proxy"] = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])
    )
    # It holds no truth, and one that was killed while it wrote must not stop the next build.
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    # Making the empty database takes three times as long as all the rest.
    empty = cache_folder() / f"prefect-{version('prefect')}.db"
    is_made = _copied(empty, home / "prefect.db")
    password = f"freshbench:{secrets.token_hex(16)}"
    with ExitStack() as stack:
        with socket.create_server(("127.0.0.1", 0)) as listener, (home / "server.log").open("wb") as log:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
            own = {"PREFECT_HOME": str(home), "PREFECT_SERVER_API_AUTH_STRING": password}
            own["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = str(not is_made)
            server = subprocess.Popen(
                [sys.executable, "-P", "-m", server_process.__name__, str(listener.fileno())],
                env={**inherited, **_NO_TELEMETRY, **_SERVER, **own},
                cwd=home,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        stack.enter_context(server)
        stack.callback(server.kill)
        # Imported while the server starts, as both are slow.
        from prefect import settings

        _require_answer(url, STARTUP_SECONDS, f"See {home / 'server.log'}.")
        if not is_made:
            _copied(home / "prefect.db", empty)
        stack.enter_context(settings.temporary_settings({"api.url": url, "api.auth_string": password}))
        yield
        _flush()


def _copied(database: Path, to: Path) -> bool:
    """Only one that is whole."""
    with suppress(OSError, sqlite3.Error), scratch_in(to.parent) as scratch:
        address = f"{database.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True)) as source, closing(sqlite3.connect(scratch / "db")) as copy:
            source.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
            is_whole = copy.execute("PRAGMA quick_check").fetchone() == ("ok",)
            copy.execute("SELECT 1 FROM flow_run")
        if is_whole:
            (scratch / "db").replace(to)
            return True
    return False


def _require_answer(url: str, seconds: float, remedy: str) -> None:
    try:
        with http_client(url, timeout=seconds) as client:
            client.get(f"{url.rstrip('/')}/health")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise InfrastructureError(f"The Prefect server does not answer ({error}).", remedy) from None


def _flush() -> None:
    """Prefect sends events and logs from threads, which would otherwise retry at exit against no server."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=10)
    APILogWorker.drain_all(timeout=10)
