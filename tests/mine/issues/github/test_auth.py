"""Which server is asked, with which token, and that the token goes nowhere else."""

import json
import logging
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.host.no_remote import is_loopback
from freshbench.mine.issues.github.address_and_token import find_address, find_token
from freshbench.model.errors import InputError
from support.github import FakeGitHub, Reply

PUBLIC, ENTERPRISE = "https://api.github.com/graphql", "https://git.example.com/api/graphql"
ADDRESSES = {
    PUBLIC: [None, " ", "GitHub.com", "http://www.github.com/", "https://api.github.com", PUBLIC],
    ENTERPRISE: [
        *("git.example.com", " https://Git.Example.com/\n", "https://git.example.com/acme/project#readme"),
        *("git.example.com/api/v3", "https://git.example.com/api/v3/", "https://git.example.com:443/api", ENTERPRISE),
    ],
    "https://api.acme.ghe.com/graphql": ["acme.ghe.com", "https://api.acme.ghe.com"],
    "https://example.com:8443/git/api/graphql": ["example.com:8443/git/api/v3"],
    "http://[::1]:8000/graphql": ["http://[::1]:8000/graphql"],
}


@pytest.fixture
def gh(programs):
    """Installs a `gh` that prints a text, and returns the file that its arguments go to."""

    def install(text, status=0):
        (programs / "gh").write_text(f'#!/bin/sh\necho "$@" > "$0.args"\necho "{text}"\nexit {status}\n')
        (programs / "gh").chmod(0o755)
        return programs / "gh.args"

    return install


@pytest.mark.parametrize(("text", "url"), [(text, url) for url, texts in ADDRESSES.items() for text in texts])
def test_addresses(text, url):
    assert find_address(text).url == url


def test_the_setting_comes_before_the_variable(monkeypatch):
    monkeypatch.setenv("GITHUB_GRAPHQL_URL", ENTERPRISE)
    assert (find_address(None).url, find_address("github.com").url) == (ENTERPRISE, PUBLIC)


@pytest.mark.parametrize(
    "text",
    [
        *("http://s3cret.example.com", "http://localhost.s3cret.example.com", "https://me:s3cret@git.example.com"),
        *("git.example.com?token=s3cret", "ftp://s3cret.example.com", "ghp_s3cret", "s3cret:port", "s3cret:99999"),
        *("https://", "s3cret host", "https://[s3cret"),
    ],
)
def test_a_bad_address_is_refused_without_being_quoted(text):
    with pytest.raises(InputError, match="`github_url`") as caught:
        find_address(text)
    assert "s3cret" not in str(caught.value)


@given(st.sampled_from(["", "http://", "https://", "https://a.b/"]), st.text("ab1.:/@[]%?# é\n\ud800") | st.text())
def test_any_text_is_a_safe_address_or_an_input_error(start, rest):
    try:
        address = find_address(start + rest)
    except InputError:
        return
    assert address.url.startswith("https://") or is_loopback(address.host)


@pytest.mark.parametrize(
    ("setting", "host", "url", "used"),
    [
        (False, "github.com", "not an address", False),
        (True, None, None, False),
        (True, "gitlab.com", None, False),
        (True, "github.com", ENTERPRISE, False),
        (True, "git.example.com", None, False),
        (True, "github.com", None, True),
        (True, "ssh.github.com", None, True),
        (True, "git.example.com", ENTERPRISE, True),
        ("acme/project", "gitlab.com", None, True),
    ],
)
def test_when_github_is_used(user, setting, host, url, used):
    assert (user.source(setting=setting, origin=host and (host, "acme/project"), url=url) is not None) == used


def test_the_name_comes_from_the_origin(user):
    assert user.fetch(setting=True, origin=("127.0.0.1", "Acme/Project")).names == ("acme/project",)
    with pytest.raises(InputError, match="not a valid name of a GitHub repository"):
        user.source(setting=True, origin=("127.0.0.1", "project"))


def test_where_the_token_comes_from(monkeypatch, gh):
    def secrets():
        return [token and token.secret for token in (find_token(find_address(url)) for url in (PUBLIC, ENTERPRISE))]

    assert secrets() == [None, None]
    gh("not signed in", status=1)
    assert secrets() == [None, None]
    arguments = gh("gh")
    monkeypatch.setenv("GITHUB_TOKEN", " \n")
    assert (secrets(), arguments.read_text()) == (["gh", "gh"], "auth token --hostname=git.example.com\n")
    for name, expected in [
        ("GH_TOKEN", ["GH_TOKEN", "GH_TOKEN"]),
        ("GITHUB_TOKEN", ["GITHUB_TOKEN", "GITHUB_TOKEN"]),
        ("GITHUB_ENTERPRISE_TOKEN", ["GITHUB_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]),
        ("GH_ENTERPRISE_TOKEN", ["GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN"]),
    ]:
        monkeypatch.setenv(name, name)
        assert secrets() == expected


def test_with_no_remote_gh_is_not_even_run(user, gh, monkeypatch):
    # With no token to be had, this contacts nothing even if the switch fails.
    monkeypatch.delenv("GITHUB_TOKEN")
    arguments = gh("", status=1)
    result = user.fetch(url="github.invalid")
    assert (result.state, "FRESHBENCH_NO_REMOTE" in result.problem, arguments.exists()) == ("not read", True, False)


@pytest.mark.parametrize("form", ["{}\n", "\ufeff{}\r\n", ' "{}" '])
def test_a_token_with_something_around_it_works(hub, user, monkeypatch, form):
    monkeypatch.setenv("GITHUB_TOKEN", form.format(hub.token))
    assert user.fetch().state == "complete"


@pytest.mark.parametrize("form", ["{}\nmore", "Bearer {}", "{}é"])
def test_a_spoilt_token_is_refused_without_being_shown(hub, user, monkeypatch, form):
    monkeypatch.setenv("GITHUB_TOKEN", form.format(hub.token))
    with pytest.raises(InputError, match="GITHUB_TOKEN") as caught:
        user.fetch()
    assert ("s3cret" in str(caught.value), hub.requests) == (False, [])


ECHOES = {
    "401": lambda token: Reply(401, {"message": f"Bad credentials: {token}"}),
    "403": lambda token: Reply(403, {"message": "x" * 280 + token}),
    "500": lambda token: Reply(500, {"message": token}, {"x-echo": token}),
    "escaped": lambda token: Reply(200, json.dumps({"errors": [{"message": token}]}).replace("_", "\\u005f")),
    "web page": lambda token: Reply(200, f"<p>{token}"),
    "wrong shape": lambda token: Reply(200, {"data": {"repository": {token: token}}}),
    "broken header": lambda token: Reply(200, "", {f"bad header {token}": token}),
    "redirect": lambda token: Reply(307, "", {"location": f"/{token}"}),
    "in a post": lambda token: None,
}


@pytest.mark.parametrize("echo", ECHOES.values(), ids=ECHOES)
def test_a_token_that_comes_back_is_neither_shown_nor_saved(hub, remote, user, caplog, echo):
    caplog.set_level(logging.DEBUG)
    remote.pull(1, hub.token, hub.token, merged="2026-02-01", labels=[hub.token]).edit("2026-02-02", hub.token)
    hub.intercept = lambda request: echo(hub.token) if request.name == "Posts" else None
    try:
        outcome = repr(user.fetch())
    except InputError as error:
        outcome = "".join(traceback.format_exception(error)) + repr((error, error.__context__))
    saved = [path.read_text() for path in user.folder.rglob("*.json")]
    assert saved
    assert caplog.text
    assert "s3cret" not in repr([outcome, saved, user.told, caplog.text, find_token(find_address(hub.url))])


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(hub, user, status):
    with FakeGitHub() as other:
        hub.fail(Reply(status, "", {"location": other.url}))
        result = user.fetch()
    assert (result.state, "redirects" in result.problem, other.requests) == ("not read", True, [])


def test_plain_http_does_not_go_through_a_proxy(user, monkeypatch):
    with FakeGitHub() as proxy:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/api/graphql"))
        assert (user.fetch().state, proxy.requests) == ("complete", [])
