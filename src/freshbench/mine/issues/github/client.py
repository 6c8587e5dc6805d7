"""The ways in which asking GitHub fails, apart from the user's own mistakes."""

import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, TypeVar

import httpx
from socksio import SOCKSError

from freshbench.mine.issues.github.auth import ApiAddress, Token
from freshbench.mine.issues.github.queries import Query
from freshbench.mine.issues.github.replies import GraphQLReply
from freshbench.model.errors import InputError, storable

LEAVE_OUT = "or set `github = false` for this repository in freshbench.toml."


class BadReply(Exception):
    """One request failed, and may work if it is repeated. Its text can follow "GitHub"."""

    def __init__(self, what: str, *, heavy: bool = False, of_one_post: bool = False) -> None:
        super().__init__(what)
        self.heavy = heavy or of_one_post
        """Asking for less may help."""
        self.of_one_post = of_one_post


class Outage(Exception):
    """Reading cannot go on in this run. Its text gives the cause and the remedy."""

    def __init__(self, cause: str, remedy: str = "Run the build again later: it resumes where it stopped.") -> None:
        super().__init__(f"{cause} {remedy}")


class Offline(Outage):
    """There is no token or no network, which may well be what the user means."""


class UnreadablePost(Outage):
    """The server works, but fails on one issue or pull request."""


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class PageSize:
    """Halves when a page is too much for the server, and grows back, so that one bad moment does not slow the rest."""

    _PAGES_BEFORE_GROWING = 5

    def __init__(self, most: int) -> None:
        self.value = self._most = most
        self._good_pages = 0

    def shrink(self) -> bool:
        could = self.value > 1
        self.value, self._good_pages = max(1, self.value // 2), 0
        return could

    def worked(self) -> None:
        self._good_pages += 1
        if self._good_pages == self._PAGES_BEFORE_GROWING:
            self.value, self._good_pages = min(self._most, 2 * self.value), 0


def asked_wait(headers: Mapping[str, str], now: datetime) -> float | None:
    """The seconds that a reply's headers name. They are counted on the server's clock, since ours may be wrong."""
    start = _http_date(headers.get("date", "")) or now.timestamp()
    after = headers.get("retry-after", "")
    waits = []
    if (seconds := _number(after)) is not None:
        waits.append(seconds)
    elif until := _http_date(after):
        waits.append(until - start)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := _number(headers.get("x-ratelimit-reset", ""))):
        # Both times are rounded down to a second.
        waits.append(reset - start + 1)
    return max(0, *waits) if waits else None


def in_words(seconds: float) -> str:
    if seconds < 120:
        return "1 second" if round(seconds) == 1 else f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text.strip()) else None


def _http_date(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


T = TypeVar("T")

REPLY_MB = 32
REPLY_SECONDS = 120
RETRY_SECONDS = (1, 2, 4, 8)
LIMIT_SECONDS = (60, 120, 240, 480, 960)
"""For a rate limit that names no time. GitHub asks for a minute at least, and for more each time."""
WAIT_SECONDS = 2 * 3600
"""In all. It covers one reset of the hourly limit, wherever in the hour we start, and most of a second one."""

_TIMEOUT = httpx.Timeout(60, connect=5)
_LIMIT_WORDS = re.compile(r"rate.?limit|abuse detection", re.IGNORECASE)
_CHECK_ADDRESS = "Check `github_url` and GITHUB_GRAPHQL_URL"


@dataclass
class _Limited(Exception):
    seconds: float | None


class GraphQLClient:
    def __init__(self, address: ApiAddress, token: Token, say: Callable[[str], None], clock: Clock) -> None:
        self.address, self.token = address, token
        self._say, self._clock = say, clock
        self._answered = False
        self._waited = 0.0
        self._quiet_until = 0.0

    def ask(self, query: Callable[[int], Query], read: Callable[[GraphQLReply], T], size: PageSize) -> T:
        """`query` is given the size of the page. If `read` raises ValueError or BadReply, the query is sent again."""
        retries, limits = iter(RETRY_SECONDS), iter(enumerate(LIMIT_SECONDS))
        while True:
            outcome = self._attempt(query(size.value), read)
            if isinstance(outcome, tuple):
                size.worked()
                return outcome[0]
            if isinstance(outcome, _Limited):
                if (limit := next(limits, None)) is None:
                    raise Outage(f"GitHub's rate limit still held after {len(LIMIT_SECONDS)} waits.")
                seconds = limit[1] if outcome.seconds is None else max(outcome.seconds, 2 ** limit[0])
                self._wait(seconds, "GitHub's rate limit is reached")
            elif outcome.heavy and size.shrink():
                self._wait(1, f"GitHub {outcome}", ", then asking for less at once")
            elif pause := next(retries, None):
                self._wait(pause, f"GitHub {outcome}")
            else:
                raise (UnreadablePost if outcome.of_one_post else Outage)(f"GitHub {outcome}, also on retrying.")

    def close(self) -> None:
        if http := self.__dict__.pop("_http", None):
            http.close()

    def quote(self, text: str) -> str:
        """A server's words, fit to be shown."""
        words = "".join(letter if letter.isprintable() else " " for letter in self.token.hide(text)[:300])
        return " ".join(words.split()).rstrip(".")

    def _attempt(self, query: Query, read: Callable[[GraphQLReply], T]) -> tuple[T] | _Limited | BadReply:
        if (seconds := self._quiet_until - self._clock.now().timestamp()) > 0:
            self._wait(seconds, "GitHub's rate limit is used up")
        try:
            return (read(self._judge(*self._exchange(query))),)
        except (_Limited, BadReply) as failure:
            return failure
        except (ValueError, OverflowError):
            return BadReply("sent JSON of the wrong shape")

    def _wait(self, seconds: float, why: str, then: str = "") -> None:
        if self._waited + seconds > WAIT_SECONDS:
            raise Outage(
                f"{why}, and {in_words(seconds)} more would pass the {in_words(WAIT_SECONDS)} that a build waits."
            )
        self._say(f"{why}. Waiting {in_words(seconds)}{then}.")
        self._waited += seconds
        self._clock.sleep(seconds)

    @cached_property
    def _http(self) -> httpx.Client:
        headers = {"Authorization": f"Bearer {self.token.secret}", "User-Agent": "freshbench"}
        try:
            # A proxy from the environment would carry plain http, and so the token, off this machine.
            return httpx.Client(headers=headers, timeout=_TIMEOUT, trust_env=not self.address.loopback)
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            raise Outage(
                f"The proxy or certificate settings cannot be used ({type(error).__name__}).",
                "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE. Write a SOCKS proxy as socks5://HOST:PORT.",
            ) from None

    def _exchange(self, query: Query) -> tuple[httpx.Response, bytes]:
        request = {"query": query.text, "variables": query.variables}
        start = self._clock.now()
        failure: Exception
        try:
            with self.token.hidden_from_logs(), self._http.stream("POST", self.address.url, json=request) as response:
                self._answered = True
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > REPLY_MB * 2**20:
                        raise BadReply(f"sent a reply of over {REPLY_MB} MB", heavy=True)
                    if (self._clock.now() - start).total_seconds() > REPLY_SECONDS:
                        raise BadReply(f"took over {in_words(REPLY_SECONDS)} to reply", heavy=True)
                return response, bytes(body)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, SOCKSError) as error:
            words = "the proxy does not speak SOCKS5" if isinstance(error, SOCKSError) else str(error)
            detail = self.quote(words) or "no answer"
            failure = BadReply(f"could not be reached ({detail})")
            if not self._answered:
                failure = Offline(f"{self.address.url} cannot be reached ({detail}).", "Check the network or proxy.")
        except httpx.TimeoutException:
            failure = BadReply("did not reply in time", heavy=self._answered)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            failure = BadReply(f"sent a broken reply ({self.quote(str(error)) or 'cut short'})", heavy=self._answered)
        # Raised out here so that it has no link to httpx's error, which holds the request and its token.
        raise failure

    def _judge(self, response: httpx.Response, body: bytes) -> GraphQLReply:
        status, reply = response.status_code, self._decode(body)
        errors = (reply and reply.errors) or []
        words = self.quote(errors[0].message if errors else reply.message if reply else "")
        said = f" ({words})" if words else ""
        wait = asked_wait(response.headers, self._clock.now())
        if status == 401:
            raise InputError(
                f"{self.address.host} does not accept the token from {self.token.origin}{said}.",
                f"Give a token for {self.address.host} that has not expired, {LEAVE_OUT}",
            )
        if (
            status == 429
            or (status == 403 and (wait is not None or _LIMIT_WORDS.search(body[:10_000].decode("latin-1"))))
            or (status == 200 and reply and _LIMIT_WORDS.search(reply.message))
            # A refusal quotes the name of a repository, which can have these words in it.
            or any(_LIMIT_WORDS.search(f"{error.type} {error.message}") for error in errors if not error.is_refusal)
        ):
            raise _Limited(wait)
        if wait is not None and status != 200:
            self._wait(max(wait, 1), f"GitHub answered with status {status}")
        elif wait is not None:
            self._quiet_until = self._clock.now().timestamp() + wait
        if 300 <= status < 400:
            raise Outage(f"{self.address.url} redirects elsewhere, and the token is not sent on.", f"{_CHECK_ADDRESS}.")
        if reply and (status == 403 or any(error.is_refusal and not error.path for error in errors)):
            raise self.refusal(f"GitHub refuses the token from {self.token.origin}{said}.")
        if reply and status in (404, 405):
            raise InputError(f"There is no GraphQL API at {self.address.url}{said}.", f"{_CHECK_ADDRESS}, {LEAVE_OUT}")
        if status != 200:
            raise BadReply(f"answered with status {status}{said}", heavy=status >= 500)
        if reply is None:
            raise BadReply("sent a web page" if body.lstrip()[:1] == b"<" else "sent a reply that is not GraphQL's")
        if reply.data is None or any(not error.path for error in errors):
            raise BadReply(f"could not run the query{said}", heavy=bool(errors))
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
