"""Reads which packages a command of Go, Cargo or a JavaScript package manager asks a registry for."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple


class ModuleRequest(NamedTuple):
    names: tuple[str, ...] = ()
    """The names by which the package's repository may be known."""
    version: str = ""
    """The version, if it is exact."""
    address: str = ""
    may_be_local: bool = False
    """The command uses an installed package if there is one."""


_NODE_VERBS = {"install", "i", "add", "update", "up", "upgrade", "pack", "view", "v", "info", "show", "diff", "search"}
_FETCHING_VERBS = {
    "go": {"get", "download", "install", "run", "list", "doc"},
    "cargo": {"add", "install", "binstall", "info", "search", "download", "clone"},
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), _NODE_VERBS),
}
_RUNNERS = ("npx", "pnpx", "bunx", "npm exec", "npm x", "bun x", "pnpm dlx", "yarn dlx")
_VERB_GROUPS = {"mod", "npm", "global", "cache"}
"""As in `go mod download` and `yarn npm info`."""
_VALUE_OPTIONS = {
    *("-C", "--cwd", "--dir", "--prefix", "--filter", "--workspace", "--registry", "--pack-destination"),
    *("-p", "--package", "-F", "--features", "--path", "--root", "--manifest-path", "--rename", "--bin"),
}
_ADDRESS = re.compile(r"\b[a-z+]{3,12}://\S+")
_GO_MODULE = re.compile(r"(?:[\w-]+\.)+[a-z]+/(?P<path>[^@]+)(?:@(?P<version>.*))?")
_PACKAGE = re.compile(
    r"(?:\S+@npm:)?(?:@(?P<scope>[\w.-]+)/|(?:git(?:hub|lab):)?\w[\w.-]*/)?(?P<name>\w[\w.-]*)(?:[@#](?P<version>.*))?"
)
_LOCAL_VERSION = re.compile(r"(?:file|link|portal|workspace):|[./]")
_IN_CACHE = re.compile(
    r"/([^/@]+?)(?:\.v\d+|/v\d+)?(?:@v\d|/@v\b)"  # Go's module cache
    r"|/(?:registry/(?:src|cache)/[^/]+|vendor)/([\w-]+?)-\d+\.\d|/git/(?:checkouts|db)/([\w-]+)-[0-9a-f]{16}"  # Cargo
    r"|/node_modules/(?:@(?!types/)[^/]+/|\.pnpm/(?:@[^/+]+\+)?)([^/@]+)"
    r"|/cache/([\w.-]+?)-npm-\d"  # Yarn
)


def names_in_caches(path: str) -> list[str]:
    """The packages in whose cached or unpacked files a path lies."""
    return [name.replace("!", "") for groups in _IN_CACHE.findall(path) for name in groups if name]


def module_requests(program: str, arguments: Sequence[str]) -> Iterator[ModuleRequest]:
    if program not in (*_FETCHING_VERBS, *_RUNNERS):
        return
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    operands = [
        word
        for before, word in pairwise(["", *words])
        if before not in _VALUE_OPTIONS and not word.startswith(("-", "+"))
    ]
    if program in _RUNNERS:
        yield from _run_requests(words, operands, is_always_fetched=program == "pnpx")
        return
    while operands[:1] and operands[0] in _VERB_GROUPS:
        del operands[0]
    if program == "yarn" and operands[:1] == ["workspace"]:
        del operands[:2]
    verb, *targets = operands or [""]
    if f"{program} {verb}" in _RUNNERS:
        yield from _run_requests(words, targets, is_always_fetched=verb == "dlx")
    elif verb in _FETCHING_VERBS[program] and program == "go":
        # Without a version, the other commands take the packages of the work tree.
        asks_proxy = verb in ("get", "download") or not {"-versions", "-u"}.isdisjoint(words)
        yield from _go_requests([word for word in targets[: 1 if verb == "run" else None] if asks_proxy or "@" in word])
    elif verb in _FETCHING_VERBS[program] and "--path" not in words:
        # The words after a package's name are the fields to show.
        yield from _package_requests(targets[:1] if verb in ("view", "v", "info", "show") else targets)


def _run_requests(words: Sequence[str], operands: Sequence[str], *, is_always_fetched: bool) -> Iterator[ModuleRequest]:
    """The operands after the first are the program's own arguments."""
    own = words[: words.index(operands[0])] if operands else words
    for target in [name for option, name in pairwise(own) if option in ("-p", "--package")] or operands[:1]:
        for request in _package_requests([target]):
            yield request._replace(may_be_local=not is_always_fetched and "@" not in target[1:])


def _go_requests(targets: Sequence[str]) -> Iterator[ModuleRequest]:
    """The repository's name follows the host, or the host and the owner."""
    for module in filter(None, map(_GO_MODULE.fullmatch, targets)):
        names = tuple(re.sub(r"\.v\d+$", "", part) for part in module["path"].split("/")[:2])
        yield ModuleRequest(names[1:] if module[0].startswith("git") else names, _exact(module["version"]))


def _package_requests(targets: Sequence[str]) -> Iterator[ModuleRequest]:
    for target in targets:
        address, package = _ADDRESS.search(target), _PACKAGE.fullmatch(target)
        if address:
            yield ModuleRequest(address=address[0])
        elif package and package["scope"] != "types" and not _LOCAL_VERSION.match(package["version"] or ""):
            scoped = (f"{package['scope']}-{package['name']}",) if package["scope"] else ()
            yield ModuleRequest((package["name"], *scoped), _exact(package["version"]))


def _exact(version: str | None) -> str:
    found = re.fullmatch(r"[v=]?(\d+\.\d+\.\d+[\w.+-]*)", version or "")
    return found[1] if found else ""
