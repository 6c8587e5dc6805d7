"""One HTTP request to the model's service, bounded in time and size, which Ctrl-C can end."""

import threading
import time
from concurrent.futures import Future, wait
from typing import NamedTuple

import httpx
from socksio import SOCKSError

from freshbench.host.interruption import stop_if_interrupted
from freshbench.host.web import http_client
from freshbench.model.errors import InfrastructureError
from freshbench.pipeline.build.statement_model.service import Service

REPLY_MB = 4
_CONNECT_SECONDS = 10


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes


class NotSent(InfrastructureError):
    """The request did not reach the service, so it cost nothing."""


def post(service: Service, request: object, seconds: float) -> Reply:
    """A thread that waits on a socket cannot be interrupted, so another one does that, and may be left behind."""
    outcome: Future[Reply] = Future()
    deadline = time.monotonic() + seconds

    def send() -> None:
        try:
            outcome.set_result(_send(client, service, request))
        except Exception as error:
            outcome.set_exception(error)

    with _client(service, seconds) as client:
        threading.Thread(target=send, daemon=True).start()
        while not wait([outcome], 0.05).done:
            stop_if_interrupted()
            if time.monotonic() > deadline:
                cause = f"{service.host} did not answer within statement_seconds ({seconds:g})."
                raise InfrastructureError(cause, "Raise it, or build again later.")
    return outcome.result()


def _client(service: Service, seconds: float) -> httpx.Client:
    headers = {"User-Agent": "freshbench"}
    if service.key.secret:
        headers["Authorization"] = f"Bearer {service.key.secret}"
    try:
        # This timeout only ends a thread that was left behind.
        timeout = httpx.Timeout(seconds + 1, connect=_CONNECT_SECONDS)
        return http_client(str(service.url), headers=headers, timeout=timeout)
    except InfrastructureError as error:
        # The cause can quote a proxy's password, and these words are saved in the workspace.
        raise NotSent("The proxy or certificate settings cannot be used.", error.remedy) from None


def _send(client: httpx.Client, service: Service, request: object) -> Reply:
    try:
        with service.key.hidden_from_logs(), client.stream("POST", service.url, json=request) as response:
            body = bytearray()
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > REPLY_MB * 2**20:
                    cause = f"{service.host} sent a reply of over {REPLY_MB} MB."
                    raise InfrastructureError(cause, "Check statement_url and statement_model.")
            return Reply(response.status_code, response.headers, bytes(body))
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, SOCKSError) as error:
        cause = f"{service.host} cannot be reached ({service.key.quote(str(error)) or 'no answer'})."
        raise NotSent(cause, "Check statement_url, the server and the network, and build again.") from None
    except httpx.HTTPError as error:
        cause = f"{service.host} sent a broken reply ({service.key.quote(str(error)) or 'cut short'})."
        raise InfrastructureError(cause, "Build again.") from None
