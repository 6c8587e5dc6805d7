"""Finds the address of GitHub's API and the token for it, and keeps the token out of all output."""

import os
import re
import subprocess
from dataclasses import dataclass

import httpx

from freshbench.host.no_remote import is_loopback
from freshbench.host.token import Token
from freshbench.model.errors import InputError

_URL_VARIABLE = "GITHUB_GRAPHQL_URL"
_REMEDY = "Give the address of your GitHub, such as https://github.example.com, or leave it out for github.com."
_CLOUD = re.compile(r"(?:(?:api|www|ssh)\.)?(github\.com|[\w-]+\.ghe\.com)")

_TOKEN_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")
_ENTERPRISE_VARIABLES = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_GH_SECONDS = 20


@dataclass(frozen=True)
class ApiAddress:
    url: str
    host: str
    """The host as in the URL of a repository: without `api.` and without a port."""

    @property
    def self_hosted(self) -> bool:
        return not _CLOUD.fullmatch(self.host)


def find_address(given: str | None) -> ApiAddress:
    """The API's address, from any URL of that GitHub. No message quotes the URL, as it may hold a token."""
    origin = "`github_url`"
    text = (given or "").strip()
    if not text:
        origin = _URL_VARIABLE
        text = os.environ.get(_URL_VARIABLE, "").strip() or "github.com"
    try:
        url = httpx.URL(text if "://" in text else f"https://{text}")
    except (httpx.InvalidURL, ValueError):
        url = httpx.URL()
    host = url.raw_host.decode(errors="replace")
    if url.scheme not in ("http", "https") or not _is_host(host) or not 0 <= (url.port or 0) < 2**16:
        raise InputError(f"{origin} is not a web address.", _REMEDY)
    if url.userinfo or url.query:
        raise InputError(
            f"{origin} holds a user name, a password or a query.", "Give the address alone, and set GITHUB_TOKEN."
        )
    address = ApiAddress(str(url.copy_with(path=_api_path(url.path), fragment=None)), plain_host(host))
    if not address.self_hosted:
        return ApiAddress(f"https://api.{address.host}/graphql", address.host)
    if url.scheme == "http" and not is_loopback(address.host):
        raise InputError(f"{origin} starts with http://, which would send the token unencrypted.", "Use https://.")
    return address


def _is_host(text: str) -> bool:
    # GitHub's tokens start like `ghp_`, and a token that was given as the address must not be sent to DNS.
    return re.fullmatch(r"([a-z0-9-]{1,63}\.)*[a-z0-9-]{1,63}\.?|[0-9a-f:]+", text.lower()) is not None


def plain_host(host: str) -> str:
    host = host.lower().rstrip(".")
    cloud = _CLOUD.fullmatch(host)
    return cloud[1] if cloud else host


def _api_path(path: str) -> str:
    path = path.rstrip("/")
    api = re.fullmatch(r"(.*)/api/(?:v3|graphql|v3/graphql)", path, re.IGNORECASE)
    if api:
        return f"{api[1]}/api/graphql"
    return path if path == "/graphql" else "/api/graphql"


def find_token(address: ApiAddress) -> Token | None:
    variables = (*_ENTERPRISE_VARIABLES, *_TOKEN_VARIABLES) if address.self_hosted else _TOKEN_VARIABLES
    for name in variables:
        token = _token(name, os.environ.get(name, ""))
        if token:
            return token
    try:
        done = subprocess.run(
            ["gh", "auth", "token", f"--hostname={address.host}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GH_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return _token("`gh auth token`", done.stdout.decode(errors="replace"))


def _token(origin: str, text: str) -> Token | None:
    remedy = "Copy the token again, or set `github = false` for this repository in freshbench.toml."
    token = Token.pasted(origin, text, remedy)
    return token if token.secret else None
