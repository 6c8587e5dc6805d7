"""Notice a Docker engine that has stopped answering."""

import socket
import threading
import time
import weakref
from contextlib import suppress
from typing import Any

import docker
from docker.errors import DockerException


class EngineWatchdog:
    """Pings the engine, and fails all current and later calls if it stays silent.

    A call can rightly take minutes, so the timeout of the call itself cannot detect a dead engine.
    """

    def __init__(self, api: docker.APIClient, seconds: int) -> None:
        self._sockets = weakref.WeakSet[socket.socket]()
        self._seconds = seconds
        self._is_lost = False
        self._track_sockets(api.get_adapter(api.base_url))
        threading.Thread(target=self._watch, args=(weakref.ref(api),), daemon=True).start()

    def _track_sockets(self, adapter: Any) -> None:
        """The SDK has no way to cancel a call, so we note each socket that its pools open."""
        pool_for = adapter.get_connection_with_tls_context

        def tracked_pool(*args: Any, **options: Any) -> Any:
            if self._is_lost:
                raise ConnectionError(f"the engine has not answered for {self._seconds} s")
            pool = pool_for(*args, **options)
            if "_new_conn" not in vars(pool):
                make = pool._new_conn
                pool._new_conn = lambda: self._tracked(make())
            return pool

        adapter.get_connection_with_tls_context = tracked_pool

    def _tracked(self, connection: Any) -> Any:
        def connect() -> None:
            type(connection).connect(connection)
            self._sockets.add(connection.sock)

        connection.connect = connect
        return connection

    def _watch(self, held: weakref.ref[docker.APIClient]) -> None:
        failures = 0
        while failures < 3:
            time.sleep(self._seconds / 12)
            api = held()
            if api is None:
                return
            try:
                api.get(f"{api.base_url}/_ping", timeout=self._seconds / 4)
                failures = 0
            except (DockerException, OSError):
                failures += 1
            del api
        self._is_lost = True
        for connection in list(self._sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
