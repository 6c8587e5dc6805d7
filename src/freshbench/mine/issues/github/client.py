"""Sends GraphQL queries to GitHub, with retries, waits for its rate limits, and bounds on time and size."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from time import sleep
from typing import Any, TypeVar

import httpx
from socksio import SOCKSError

from freshbench.host.retry_after import asked_wait
from freshbench.host.token import Token
from freshbench.host.web import http_client
from freshbench.mine.issues.github.address_and_token import ApiAddress
from freshbench.mine.issues.github.queries import Query
from freshbench.mine.issues.github.replies import GraphQLError, GraphQLReply
from freshbench.model.errors import InfrastructureError, InputError, storable

LEAVE_OUT = "or set `github = false` for this repository in freshbench.toml."

T = TypeVar("T")

REPLY_MB = 32
REPLY_SECONDS = 120
RETRY_SECONDS = (1, 2, 4, 8)
LIMIT_SECONDS = (60, 120, 240, 480, 960)
"""The waits for a rate limit that names no time. GitHub asks for a minute at least, and for more each time."""
WAIT_SECONDS = 2 * 3600
"""The most that a build waits in all. It covers one reset of the hourly limit, and most of a second reset."""

_TIMEOUT = httpx.Timeout(60, connect=5)
_LIMIT_WORDS = re.compile(r"rate.?limit|abuse detection", re.IGNORECASE)
_CHECK_ADDRESS = "Check `github_url` and GITHUB_GRAPHQL_URL"


class BadReply(Exception):
    """One request failed, and may work if it is repeated. Its text can follow the word "GitHub"."""

    def __init__(self, what: str, *, too_large: bool = False, of_one_post: bool = False) -> None:
        super().__init__(what)
        self.too_large = too_large or of_one_post
        """Whether asking for a smaller page may help."""
        self.of_one_post = of_one_post


class Outage(Exception):
    """Reading cannot go on in this run. Its text gives the cause and the remedy."""

    def __init__(self, cause: str, remedy: str = "Run the build again later: it resumes where it stopped.") -> None:
        super().__init__(f"{cause} {remedy}")


class Offline(Outage):
    """There is no token or no network, which the user may well intend."""


class UnreadablePost(Outage):
    """The server works, but fails on one issue or pull request."""


class PageSize:
    """A page size that halves when the server fails on a page, and grows back after a few good pages."""

    _PAGES_BEFORE_GROWING = 5

    def __init__(self, most: int) -> None:
        self.value = self._most = most
        self._good_pages = 0

    def shrink(self) -> bool:
        could = self.value > 1
        self.value = max(1, self.value // 2)
        self._good_pages = 0
        return could

    def worked(self) -> None:
        self._good_pages += 1
        if self._good_pages == self._PAGES_BEFORE_GROWING:
            self.value = min(self._most, 2 * self.value)
            self._good_pages = 0


@dataclass
class _RateLimited(Exception):
    seconds: float | None


class GraphQLClient:
    _http: httpx.Client

    def __init__(self, address: ApiAddress, token: Token, say: Callable[[str], None]) -> None:
        self.address = address
        self.token = token
        self.say = say
        self._answered = False
        self._waited = 0.0
        self._quiet_until = 0.0

    def now(self) -> datetime:
        return datetime.now(UTC)

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Call `ask` only inside this context."""
        headers = {"Authorization": f"Bearer {self.token.secret}", "User-Agent": "freshbench"}
        try:
            self._http = http_client(self.address.url, headers=headers, timeout=_TIMEOUT)
        except InfrastructureError as error:
            # The error's own words can quote the proxy's password, and these words are saved in the workspace.
            raise Outage(
                f"The proxy or certificate settings cannot be used ({type(error.__context__).__name__}).",
                "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE. Write a SOCKS proxy as socks5://HOST:PORT.",
            ) from None
        with self._http, self.token.hidden_from_logs():
            yield

    def ask(self, query: Callable[[int], Query], read: Callable[[GraphQLReply], T], size: PageSize) -> T:
        """Send the query for a page of `size`. If `read` raises ValueError or BadReply, the query is sent again."""
        retries = list(RETRY_SECONDS)
        limits = 0
        while True:
            try:
                answer = self._attempt(query(size.value), read)
            except _RateLimited as limited:
                if limits == len(LIMIT_SECONDS):
                    raise Outage(f"GitHub's rate limit still held after {limits} waits.") from None
                seconds = LIMIT_SECONDS[limits] if limited.seconds is None else max(limited.seconds, 2**limits)
                limits += 1
                self._wait(seconds, "GitHub's rate limit is reached")
            except BadReply as failure:
                if failure.too_large and size.shrink():
                    self._wait(1, f"GitHub {failure}", ", then asking for less at once")
                elif retries:
                    self._wait(retries.pop(0), f"GitHub {failure}")
                else:
                    outage = UnreadablePost if failure.of_one_post else Outage
                    raise outage(f"GitHub {failure}, also on retrying.") from None
            else:
                size.worked()
                return answer

    def field(self, reply: GraphQLReply, name: str, *, of_one_post: bool = False) -> tuple[Any, list[GraphQLError]]:
        """A top-level field and the refusals inside it. It raises on a temporary error, whose null means nothing."""
        errors = [error for error in reply.errors or () if error.path and error.path[0] == name]
        for error in errors:
            if not error.is_refusal:
                what = f"failed on a part of the query ({self.token.quote(error.message)})"
                raise BadReply(what, too_large=True, of_one_post=of_one_post)
        return (reply.data or {}).get(name), errors

    def _attempt(self, query: Query, read: Callable[[GraphQLReply], T]) -> T:
        seconds = self._quiet_until - self.now().timestamp()
        if seconds > 0:
            self._wait(seconds, "GitHub's rate limit is used up")
        with suppress(ValueError, OverflowError):
            return read(self._check_reply(*self._send(query)))
        raise BadReply("sent JSON of the wrong shape")

    def _wait(self, seconds: float, why: str, then: str = "") -> None:
        if self._waited + seconds > WAIT_SECONDS:
            raise Outage(
                f"{why}, and {_in_words(seconds)} more would pass the {_in_words(WAIT_SECONDS)} that a build waits."
            )
        self.say(f"{why}. Waiting {_in_words(seconds)}{then}.")
        self._waited += seconds
        sleep(seconds)

    def _send(self, query: Query) -> tuple[httpx.Response, bytes]:
        request = {"query": query.text, "variables": query.variables}
        start = self.now()
        failure: Exception
        try:
            with self._http.stream("POST", self.address.url, json=request) as response:
                self._answered = True
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > REPLY_MB * 2**20:
                        raise BadReply(f"sent a reply of over {REPLY_MB} MB", too_large=True)
                    if (self.now() - start).total_seconds() > REPLY_SECONDS:
                        raise BadReply(f"took over {_in_words(REPLY_SECONDS)} to reply", too_large=True)
                return response, bytes(body)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, SOCKSError) as error:
            words = "the proxy does not speak SOCKS5" if isinstance(error, SOCKSError) else str(error)
            detail = self.token.quote(words) or "no answer"
            failure = BadReply(f"could not be reached ({detail})")
            if not self._answered:
                failure = Offline(f"{self.address.url} cannot be reached ({detail}).", "Check the network or proxy.")
        except httpx.TimeoutException:
            failure = BadReply("did not reply in time", too_large=self._answered)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            detail = self.token.quote(str(error)) or "cut short"
            failure = BadReply(f"sent a broken reply ({detail})", too_large=self._answered)
        # The failure is raised out here so that it has no link to httpx's error, which holds the request and its token.
        raise failure

    def _check_reply(self, response: httpx.Response, body: bytes) -> GraphQLReply:
        """Return the decoded reply, or raise the failure that it reports."""
        status = response.status_code
        reply = self._decode(body)
        errors = reply.errors if reply and reply.errors else []
        message = reply.message if reply else ""
        words = self.token.quote(errors[0].message if errors else message)
        said = f" ({words})" if words else ""
        wait = asked_wait(response.headers, self.now())
        if status == 401:
            raise InputError(
                f"{self.address.host} does not accept the token from {self.token.origin}{said}.",
                f"Give a token for {self.address.host} that has not expired, {LEAVE_OUT}",
            )
        if (
            status == 429
            or (status == 403 and (wait is not None or _LIMIT_WORDS.search(body[:10_000].decode("latin-1"))))
            or (status == 200 and _LIMIT_WORDS.search(message))
            # A refusal quotes the name of a repository, which can have these words in it.
            or any(_LIMIT_WORDS.search(f"{error.type} {error.message}") for error in errors if not error.is_refusal)
        ):
            raise _RateLimited(wait)
        if wait is not None and status != 200:
            self._wait(max(wait, 1), f"GitHub answered with status {status}")
        elif wait is not None:
            self._quiet_until = self.now().timestamp() + wait
        if 300 <= status < 400:
            raise Outage(f"{self.address.url} redirects elsewhere, and the token is not sent on.", f"{_CHECK_ADDRESS}.")
        if reply and (status == 403 or any(error.is_refusal and not error.path for error in errors)):
            raise self.refusal(f"GitHub refuses the token from {self.token.origin}{said}.")
        if reply and status in (404, 405):
            raise InputError(f"There is no GraphQL API at {self.address.url}{said}.", f"{_CHECK_ADDRESS}, {LEAVE_OUT}")
        if status != 200:
            raise BadReply(f"answered with status {status}{said}", too_large=status >= 500)
        if reply is None:
            raise BadReply("sent a web page" if body.lstrip()[:1] == b"<" else "sent a reply that is not GraphQL's")
        if reply.data is None or any(not error.path for error in errors):
            raise BadReply(f"could not run the query{said}", too_large=bool(errors))
        return reply

    def refusal(self, cause: str) -> InputError:
        return InputError(
            cause,
            "Let the token read the repository's contents, issues and pull requests, and authorise it for the"
            f" organisation's single sign-on if there is one, {LEAVE_OUT}",
        )

    def _decode(self, body: bytes) -> GraphQLReply | None:
        try:
            return GraphQLReply.model_validate(self._clean(json.loads(body)))
        except (ValueError, RecursionError):
            return None

    def _clean(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._clean(item) for item in value]
        return storable(self.token.hide(value)) if isinstance(value, str) else value


def _in_words(seconds: float) -> str:
    if seconds < 120:
        return "1 second" if round(seconds) == 1 else f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
