"""Noticing an engine that has stopped answering. A call may rightly take minutes, so its own timeout cannot tell."""

import os
import socket
import threading
import time
import weakref
from contextlib import suppress
from typing import Any

import docker
from docker.errors import DockerException

from freshbench.model.errors import InputError

VARIABLE, SECONDS = "FRESHBENCH_ENGINE_SECONDS", 60


def patience() -> int:
    given = os.environ.get(VARIABLE, "").strip() or str(SECONDS)
    if not (given.isascii() and given.isdigit() and 0 < int(given[:9]) <= 86_400):
        raise InputError(f"{VARIABLE} is {given!r}.", "Give a whole number of seconds, up to 86400.")
    return int(given)


class Pulse:
    """Pings the engine. After too long a silence, every call that is under way fails, and every later one."""

    def __init__(self, api: docker.APIClient) -> None:
        self._sockets, self._seconds, self._is_lost = weakref.WeakSet[socket.socket](), patience(), False
        self._follow(api.get_adapter(api.base_url))
        threading.Thread(target=self._watch, args=(weakref.ref(api),), daemon=True).start()

    def _follow(self, adapter: Any) -> None:
        """The SDK has no way to cancel a call, so we note each socket that its pools open."""
        pool_for = adapter.get_connection_with_tls_context

        def followed(*args: Any, **options: Any) -> Any:
            if self._is_lost:
                raise ConnectionError(f"the engine has not answered for {self._seconds} s")
            pool = pool_for(*args, **options)
            if "_new_conn" not in vars(pool):
                make = pool._new_conn
                pool._new_conn = lambda: self._noting(make())
            return pool

        adapter.get_connection_with_tls_context = followed

    def _noting(self, connection: Any) -> Any:
        def connect() -> None:
            type(connection).connect(connection)
            self._sockets.add(connection.sock)

        connection.connect = connect
        return connection

    def _watch(self, held: weakref.ref[docker.APIClient]) -> None:
        failures = 0
        while failures < 3:
            time.sleep(self._seconds / 12)
            if (api := held()) is None:
                return
            try:
                api.get(f"{api.base_url}/_ping", timeout=self._seconds / 4)
                failures = 0
            except (DockerException, OSError):
                failures += 1
            del api
        self._is_lost = True
        for one in list(self._sockets):
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
