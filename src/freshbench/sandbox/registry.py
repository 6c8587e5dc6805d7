"""Push and pull layers by digest with the OCI distribution protocol. No Docker engine is needed."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any, Self

import httpx
from docker import auth
from docker.errors import DockerException

from freshbench.host.no_remote import NO_REMOTE, is_loopback, may_contact
from freshbench.host.web import http_client
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.sandbox.layers import CHUNK_BYTES, Layers
from freshbench.sandbox.oci import MANIFEST_TYPE, Blob, OciImage

_PART = r"[a-z0-9]+(?:(?:\.|_|__|-+)[a-z0-9]+)*"
_NAME = re.compile(rf"(?P<host>[a-z0-9.-]+(?::\d{{1,5}})?|\[::1\](?::\d{{1,5}})?)/(?P<path>{_PART}(?:/{_PART})*)")
ATTEMPTS = 5
LONGEST_WAIT_SECONDS = 120
_CUT_OFF = httpx.ReadError, httpx.WriteError, httpx.ReadTimeout, httpx.WriteTimeout, httpx.RemoteProtocolError


class _TransientError(InfrastructureError):
    """A failure that may be gone at the next attempt."""

    wait_seconds: float | None = None


def _with_retries(attempt: Callable[[], None]) -> None:
    for number in range(ATTEMPTS):
        try:
            attempt()
            return
        except _TransientError as failure:
            wait = 2**number / 2 if failure.wait_seconds is None else failure.wait_seconds
            if number == ATTEMPTS - 1 or wait > LONGEST_WAIT_SECONDS:
                raise InfrastructureError(failure.cause, failure.remedy) from None
            time.sleep(wait)


def _retry_after(response: httpx.Response) -> float | None:
    """The header gives seconds or a date."""
    given = response.headers.get("Retry-After", "").strip()
    if given.isdecimal():
        return float(given)
    date = parsedate_tz(given)
    return max(0, mktime_tz(date) - time.time()) if date else None


def repository_name(given: str) -> str:
    """Return HOST/PATH in lower case. The host must be given, so that nothing goes to a public registry by mistake."""
    name = re.sub(r"^(https?|docker|oci)://", "", given.strip().lower()).rstrip("/")
    found = _NAME.fullmatch(name) if len(name) < 256 else None
    if not found or not (found["host"] == "localhost" or set(found["host"]) & {".", ":"}):
        raise InputError(
            f"{given!r} does not name a repository of images.",
            "Give the registry's host and a path, with no tag, as in registry.example.com/team/bench.",
        )
    return name


class Registry:
    """One repository of images. Credentials are those of `docker login`."""

    def __init__(self, name: str) -> None:
        self.name = repository_name(name)
        self._host, _, self._path = self.name.partition("/")
        # Docker's own registry serves its API under another name.
        api = f"registry-1.{auth.INDEX_NAME}" if self._host == auth.INDEX_NAME else self._host
        scheme = "http" if is_loopback(re.sub(r":\d+$", "", api)) else "https"
        self._root = f"{scheme}://{api}/v2/{self._path}"
        self._client = http_client(
            self._root,
            timeout=httpx.Timeout(300, connect=20),
            follow_redirects=True,
            event_hooks={"request": [_require_permitted]},
        )
        self._authorization: dict[str, str] = {}
        self._present: set[str] = set()
        self._is_pushing = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def push(self, image: OciImage, layers: Layers) -> None:
        """Layers that the registry has are not sent again. The tag protects the image from garbage collection."""
        for name, blob in image.layers.items():
            self.upload(blob, partial(layers.chunks, name))
        self.upload(Blob.of(image.config), lambda: [image.config])
        _with_retries(partial(self._put_manifest, image))

    def pull(self, name: str, blob: Blob, layers: Layers) -> None:
        _with_retries(partial(self._get_blob, name, blob, layers))

    def upload(self, blob: Blob, content: Callable[[], Iterable[bytes]]) -> None:
        if not self._is_pushing:
            # A token that may only pull gets 403 from some registries, and no challenge to log in again.
            self._is_pushing = True
            self._authorization = {}
        if blob.sha256 not in self._present:
            _with_retries(partial(self._put_blob, blob, content))
            self._present.add(blob.sha256)

    def _put_manifest(self, image: OciImage) -> None:
        url = f"{self._root}/manifests/{image.tag}"
        kind = {"Content-Type": MANIFEST_TYPE}
        with self._request("PUT", url, lambda: [image.manifest], len(image.manifest), kind) as response:
            if response.headers.get("Docker-Content-Digest", image.digest) != image.digest:
                raise InfrastructureError(f"{self.name} rewrote an image.", "Use a registry that keeps OCI manifests.")

    def _get_blob(self, name: str, blob: Blob, layers: Layers) -> None:
        with self._request("GET", f"{self._root}/blobs/sha256:{blob.sha256}") as response:
            if not layers.receive(name, blob.sha256, blob.size, response.iter_bytes(CHUNK_BYTES)):
                raise InfrastructureError(
                    f"What {self.name} sent as {blob.sha256[:12]} has another digest.", "Try again, or push it again."
                )

    def _put_blob(self, blob: Blob, content: Callable[[], Iterable[bytes]]) -> None:
        """An upload that failed cannot be continued, so each attempt opens a new one."""
        with self._request("HEAD", f"{self._root}/blobs/sha256:{blob.sha256}", allow=404) as response:
            is_missing = response.status_code == 404
        if is_missing:
            with self._request("POST", f"{self._root}/blobs/uploads/") as response:
                place = response.url.join(response.headers.get("Location", ""))
            url = str(place.copy_add_param("digest", f"sha256:{blob.sha256}"))
            with self._request("PUT", url, content, blob.size, {"Content-Type": "application/octet-stream"}):
                pass

    @contextmanager
    def _request(
        self,
        method: str,
        url: str,
        content: Callable[[], Iterable[bytes]] | None = None,
        size: int = 0,
        headers: dict[str, str] | None = None,
        allow: int = 0,
    ) -> Iterator[httpx.Response]:
        """A token has one scope and expires, so any request may have to log in first."""
        try:
            is_ours = httpx.URL(url).netloc == httpx.URL(self._root).netloc
            for is_last in (False, True):
                sent = {**(headers or {}), **(self._authorization if is_ours else {})}
                if content:
                    sent["Content-Length"] = str(size)
                with self._client.stream(method, url, content=content() if content else None, headers=sent) as response:
                    if response.status_code == 401 and is_ours and not is_last:
                        self._log_in(response.headers.get("WWW-Authenticate", ""))
                        continue
                    if not response.is_success and response.status_code != allow:
                        raise self._error_for(response)
                    yield response
                    return
        except (httpx.HTTPError, httpx.InvalidURL, httpx.StreamError) as error:
            raise (_TransientError if isinstance(error, _CUT_OFF) else InfrastructureError)(
                f"Cannot reach {self.name}: {error}.", "Check the name and the network. Only loopback may lack TLS."
            ) from None

    def _log_in(self, challenge: str) -> None:
        try:
            known: dict[str, Any] = auth.load_config().resolve_authconfig(self._host) or {}
        except DockerException as error:
            raise InfrastructureError(f"Cannot read Docker's credentials: {error}.", "Log in again.") from None
        known = {key.lower(): value for key, value in known.items()}
        basic = httpx.BasicAuth(known["username"], known["password"]) if known.get("password") else None
        asked = {key.lower(): value for key, value in re.findall(r'(\w+)="([^"]*)"', challenge)}
        if not challenge.lower().startswith("bearer") or "realm" not in asked:
            signed = next(basic.auth_flow(httpx.Request("GET", self._root))) if basic else None
            self._authorization = {"Authorization": signed.headers["Authorization"]} if signed else {}
            return
        realm = httpx.URL(asked["realm"])
        if realm.scheme != "https" and not is_loopback(realm.host):
            raise InfrastructureError(f"{self.name} asks for a login without TLS.", "Correct the registry's settings.")
        wanted = {key: asked[key] for key in ("service", "scope") if key in asked}
        if self._is_pushing:
            wanted["scope"] = f"repository:{self._path}:pull,push"
        refresh = known.get("identitytoken")
        if refresh:
            grant = {"grant_type": "refresh_token", "refresh_token": refresh, "client_id": "freshbench"}
            response = self._client.post(realm, data={**wanted, **grant})
        else:
            response = self._client.get(realm.copy_merge_params(wanted), auth=basic)
        try:
            token = response.json().get("token") or response.json()["access_token"]
        except (ValueError, KeyError, AttributeError):
            raise self._error_for(response) from None
        self._authorization = {"Authorization": f"Bearer {token}"}

    def _error_for(self, response: httpx.Response) -> Exception:
        status = response.status_code
        body = " ".join(next(response.iter_bytes(300), b"").decode(errors="replace").split())
        words = f"answered {status}: {body}" if body else f"answered {status}."
        if status in (401, 403):
            return InputError(
                f"{self.name} denies access. It {words}", f"Check the name, and run `docker login {self._host}`."
            )
        if status == 404 and self._is_pushing:
            return InfrastructureError(
                f"{self.name} takes no images. It {words}",
                "Check the name. Some registries need the repository to be created before the first push.",
            )
        if status == 404:
            return InfrastructureError(
                f"{self.name} lacks a part of this release. It {words}", "Check the name, or push the release there."
            )
        if status not in (408, 429) and not response.is_server_error:
            return InfrastructureError(f"{self.name} {words}", "Check the registry's limits and settings.")
        failure = _TransientError(f"{self.name} {words}", "Try again later.")
        failure.wait_seconds = _retry_after(response)
        return failure


def _require_permitted(request: httpx.Request) -> None:
    """This hook sees every request, including redirects and requests to token servers."""
    if not may_contact(request.url.host):
        raise InputError(f"{NO_REMOTE} is set, so {request.url.host} cannot be contacted.", "Unset it.")
