"""The command `start-services`: starts a snapshot's servers on loopback with no data, and returns when they are ready.

Servers that an earlier call started are ended first, and their data is lost.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

UID = 1000
SECONDS = 30
FOLDER = "/tmp/.services"
EMPTY_CLUSTER = "/opt/services/cluster"
PORTS = {"postgresql": 5432, "redis": 6379}
# The project's variables, such as PGPORT, are meant for its own clients.
ENV = {"PATH": "/usr/bin:/bin", "LC_ALL": "C", "PGCLIENTENCODING": "UTF8"}
POSTGRESQL_SETTINGS = (
    *("listen_addresses=localhost", "unix_socket_directories=/tmp", "lc_messages=C"),
    *("fsync=off", "synchronous_commit=off", "full_page_writes=off", "autovacuum=off"),
    # All of this counts towards the sandbox's memory, and Docker's /dev/shm is small.
    *("shared_buffers=32MB", "max_wal_size=64MB", "dynamic_shared_memory_type=mmap"),
)
CREATE_ROLE = """SELECT format('CREATE ROLE %I SUPERUSER LOGIN', :'{0}')
WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = :'{0}') \\gexec
"""
CREATE_DATABASE = """SELECT format('CREATE DATABASE %I', :'{0}')
WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'{0}') \\gexec
"""


class StartFailed(Exception):
    pass


def main() -> None:
    if os.getuid() == 0:  # PostgreSQL refuses to run as root.
        os.setgroups([])
        os.setgid(UID)
        os.setuid(UID)
    deadline = time.monotonic() + SECONDS
    _end_servers(deadline)
    for name in sys.argv[1:]:
        try:
            _start(name, deadline)
        except (StartFailed, OSError, subprocess.SubprocessError) as error:
            _end_servers(time.monotonic() + 1)
            sys.exit(f"The service {name} does not start: {error}\n{_log(name)[-4000:]}")


def _start(name: str, deadline: float) -> None:
    folder = f"{FOLDER}/{name}"
    os.makedirs(FOLDER, exist_ok=True)
    _remove(folder, f"{folder}.log")
    socket.create_server(("127.0.0.1", PORTS[name])).close()  # Else the tests would talk to another server.
    command = _prepare_postgresql(folder) if name == "postgresql" else _prepare_redis(folder)
    with open(f"{folder}.log", "wb") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=ENV, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    while "ready to accept connections" not in _log(name).lower():
        if server.poll() is not None:
            raise StartFailed(f"it ended with status {server.returncode}.")
        if time.monotonic() > deadline:
            raise StartFailed(f"it is not ready after {SECONDS} seconds.")
        time.sleep(0.005)
    if name == "postgresql":
        _create_roles_and_databases(deadline)


def _prepare_postgresql(folder: str) -> list[str]:
    _remove("/tmp/.s.PGSQL.5432", "/tmp/.s.PGSQL.5432.lock")
    subprocess.run(["cp", "-R", EMPTY_CLUSTER, folder], env=ENV, check=True)
    os.chmod(folder, 0o700)
    return ["/opt/postgresql/bin/postgres", "-D", folder, *(f"--{setting}" for setting in POSTGRESQL_SETTINGS)]


def _prepare_redis(folder: str) -> list[str]:
    os.mkdir(folder)
    return ["/opt/redis/bin/redis-server", "--bind", "127.0.0.1", "-::1", "--save", "", "--appendonly", "no"]


def _create_roles_and_databases(deadline: float) -> None:
    """psql quotes each name itself. As in PostgreSQL's Docker image, the default database has the user's name."""
    given = os.environ.get
    wanted = [(CREATE_ROLE, name) for name in ("solver", given("POSTGRES_USER"), given("PGUSER"))]
    wanted += [
        (CREATE_DATABASE, name) for name in (given("POSTGRES_DB") or given("POSTGRES_USER"), given("PGDATABASE"))
    ]
    command = ["/opt/postgresql/bin/psql", "-Xq", "--host=/tmp", "--username=postgres", "--set=ON_ERROR_STOP=1"]
    script = ""
    for number, (statement, name) in enumerate(wanted):
        if name:
            command.append(f"--set=name{number}={name}")
            script += statement.format(f"name{number}")
    seconds = deadline - time.monotonic()
    done = subprocess.run(command, input=script.encode(), env=ENV, capture_output=True, timeout=seconds)
    if done.returncode != 0:
        raise StartFailed(done.stderr.decode(errors="replace").strip())


def _end_servers(deadline: float) -> None:
    while (servers := _server_processes()) and time.monotonic() < deadline:
        for process in servers:
            with contextlib.suppress(OSError):
                os.kill(process, signal.SIGKILL)
        time.sleep(0.02)


def _server_processes() -> list[int]:
    """PostgreSQL's processes share no process group, but all of them work in its data folder."""
    found = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            program, folder = (os.readlink(f"/proc/{process}/{link}") for link in ("exe", "cwd"))
            if folder.startswith(FOLDER) and os.path.basename(program) in ("postgres", "redis-server"):
                found.append(int(process))
    return found


def _remove(*paths: str) -> None:
    for path in paths:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.unlink(path)


def _log(name: str) -> str:
    with contextlib.suppress(OSError), open(f"{FOLDER}/{name}.log", errors="replace") as file:
        return file.read()
    return ""


if __name__ == "__main__":
    main()
