"""Reads the registry's packages from the lock file of npm, pnpm or Yarn, and from the lock that a snapshot records."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from freshbench.ecosystems.node.project import PACKAGE_NAME, NodeProject, json_table, table, yaml_table
from freshbench.model.errors import Rejection
from freshbench.model.record import Value
from freshbench.model.status import Reason

_NAME = PACKAGE_NAME.pattern
_VERSION = r"\d+\.\d+\.\d+(?:[-+][0-9A-Za-z.+-]+)?"
_HASH = re.compile(r"sha(?:1|256|384|512)-[A-Za-z0-9+/]+=*")
_TARBALL = rf"https?://[^\s\"',}}]*?/((?:@[\w.~-]+(?:/|%2[fF]))?[\w.~-]+)/-/(?:@[\w.~-]+/)?[\w.~-]+?-({_VERSION})\.tgz"
# This form is used by registries that address a file by its hash.
_DOWNLOAD = rf"https?://[^\s\"',}}]*?/download/(@[\w.~-]+/[\w.~-]+)/({_VERSION})/\w+"
_ADDRESS = re.compile(f"{_TARBALL}|{_DOWNLOAD}")
_PNPM_KEY = re.compile(rf"/?({_NAME})[@/]({_VERSION})(?:[(_].*)?")
_BERRY_RESOLUTION = re.compile(rf'(?m)^  resolution: "({_NAME})@npm:({_VERSION})(?:::.*)?"\r?$')
_CLASSIC_FIELD = re.compile(r'(?m)^  (resolved|integrity) "?([^"\r\n]+)')
_RECORDED = re.compile(rf"(?m)^({_NAME})@({_VERSION}) (\S+)(.*)$")


class Package(Value):
    name: str
    version: str
    integrity: str = ""
    """The hash of its tarball. Yarn 2 and later record none, so the registry's is used."""
    tags: tuple[str, ...] = ()
    """The tags, such as `next`, by which a manifest asks for it."""


def lock_text(manager: str, packages: Iterable[Package], unavailable: Iterable[str]) -> str:
    """It names no address, so a rebuild can use any mirror. `unavailable` are the names that were left out."""
    rows = sorted(" ".join([f"{p.name}@{p.version}", p.integrity, *p.tags]) for p in packages)
    return "\n".join([f"# {manager}", *rows, *(f"# without {name}" for name in sorted(set(unavailable))), ""])


def recorded_packages(text: str) -> tuple[Package, ...]:
    return tuple(
        Package(name=name, version=version, integrity=integrity, tags=tuple(tags.split()))
        for name, version, integrity, tags in _RECORDED.findall(text)
    )


def recorded_as_unavailable(text: str) -> list[str]:
    return re.findall(r"(?m)^# without (\S+)$", text)


def locked_packages(project: NodeProject) -> list[Package]:
    """Whatever does not come from a registry is passed over."""
    if not project.lock_file:
        return []
    text = project.tree.text(project.lock_file)
    if project.manager == "yarn":
        return list(_of_berry(text) if berry_format(text) else _of_classic(text))
    document = json_table(text) if project.manager == "npm" else yaml_table(text.rpartition("\n---\n")[2])
    if not document:
        raise Rejection(Reason.ENVIRONMENT, f"{project.lock_file} is malformed, so the dependencies are unknown.")
    return list(_of_npm(document) if project.manager == "npm" else _of_pnpm(document))


def berry_format(text: str) -> int:
    """The version of a yarn.lock of Yarn 2 or later, and 0 for any other text."""
    match = re.search(r"(?m)^__metadata:\s+version: (\d{1,4})", text)
    return int(match[1]) if match else 0


def with_registry(text: str, registry: str) -> str:
    """The lock file with this registry in the address of each tarball."""

    def address(match: re.Match[str]) -> str:
        name, version = _named_by(match)
        return f"{registry}/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"

    return _ADDRESS.sub(address, re.sub(r'::__archiveUrl=[^"\s]*', "", text))


def _named_by(address: re.Match[str]) -> tuple[str, str]:
    name, version = filter(None, address.groups())
    return re.sub("%2[fF]", "/", name), version


def _package(name: object, version: object, integrity: object) -> Iterator[Package]:
    if isinstance(name, str) and PACKAGE_NAME.fullmatch(name) and re.fullmatch(_VERSION, str(version)):
        yield Package(name=name, version=str(version), integrity=max(_HASH.findall(str(integrity)), default=""))


def _of_npm(lock: Mapping[str, Any]) -> Iterator[Package]:
    """The first format nests `dependencies`, and the later ones list `packages` by path."""
    entries = [(path, table(entry)) for path, entry in table(lock, "packages").items()]
    nested = [] if entries else [lock]
    for parent in nested:
        children = [(f"node_modules/{name}", table(entry)) for name, entry in table(parent, "dependencies").items()]
        entries += children
        nested += [entry for _, entry in children]
    for path, entry in entries:
        if "node_modules/" not in path or any(entry.get(key) for key in ("link", "inBundle", "bundled")):
            continue
        if not entry.get("resolved") or _ADDRESS.match(str(entry["resolved"])):
            alias, _, version = str(entry.get("version")).removeprefix("npm:").rpartition("@")
            name = entry.get("name") or alias or path.rpartition("node_modules/")[2]
            yield from _package(name, version, entry.get("integrity"))


def _of_pnpm(lock: Mapping[str, Any]) -> Iterator[Package]:
    for key, entry in table(lock, "packages").items():
        if match := _PNPM_KEY.fullmatch(str(key)):
            yield from _package(match[1], match[2], table(entry, "resolution").get("integrity"))


def _of_classic(text: str) -> Iterator[Package]:
    for entry in re.split(r"\n(?=\S)", text):
        fields = dict(_CLASSIC_FIELD.findall(entry))
        if address := _ADDRESS.match(fields.get("resolved", "")):
            yield from _package(*_named_by(address), fields.get("integrity"))


def _of_berry(text: str) -> Iterator[Package]:
    for name, version in _BERRY_RESOLUTION.findall(text):
        yield Package(name=name, version=version)
