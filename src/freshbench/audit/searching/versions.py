"""Releases of the project that are later than its base."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from freshbench.audit.searching.base import Base
from freshbench.audit.searching.library import Document, Library
from freshbench.formats.answer import Answer
from freshbench.model.audit import Finding, NotChecked

METADATA = r"(^|/)(METADATA|PKG-INFO|info/index\.json|conda-meta/.*json|.*\.egg-info)$"
SOURCE_TREES = r"(^|/)(pyproject\.toml|setup\.cfg)$"


class _Release(NamedTuple):
    name: str
    version: str
    document: Document


class Project:
    """The project's names and its version, as its checkout gives them."""

    def __init__(self, library: Library, answer: Answer, base: Base) -> None:
        roots = "|".join(map(re.escape, base.roots)) if base.roots else "(?!)"
        declared = _releases(library, rf"^({roots})(pyproject\.toml|setup\.cfg|(src/)?([^/]+\.egg-info/)?PKG-INFO)$")
        own = [release for release in declared if len(release.document.chain) == 1]
        installed = library.kept_as(r"\.dist-info/(direct_url\.json|RECORD)$")
        folders = {file.path.rpartition("/")[0] for file in installed if _is_of_the_work_tree(file, roots)}
        self._names = {*(release.name for release in own), canonicalize_name(answer.project.rpartition("/")[2])} - {""}
        for release in _releases(library, METADATA):
            if release.document.path.rpartition("/")[0] in folders and release.name in self._names:
                own.append(release)
        # A tool that computes the version leaves 0.0.0 in the file. What is left of a later build may claim too much.
        claimed = [version for release in own if (version := _version(release.version)) and any(version.release)]
        self._current = _version(answer.version) or min(claimed, default=None)
        self._own, self._base = own, base

    def doubts(self) -> Iterator[NotChecked]:
        current = self._current
        if not self._names:
            yield NotChecked(location="later versions", reason="the project's name is not known; give --project")
        for release in self._own:
            if current and (version := _version(release.version)) and version.release > (*current.release, 0, 0):
                reason = f"it gives the project's version as {version}, and the base's was taken to be {current}"
                yield NotChecked(location=release.document.location, reason=reason)

    def later_releases(self, library: Library, pattern: str) -> Iterator[Finding | NotChecked]:
        """`pattern` is for the paths of the files that name a release."""
        for release in _releases(library, pattern):
            name, document = release.name, release.document
            is_of_the_base = self._base.is_permitted(document) or self._base.permits_blob(document.blob)
            if name not in self._names or release in self._own or is_of_the_base:
                continue
            if self._current is None or (version := _version(release.version)) is None:
                reason = f"it is {name} {release.version}, which cannot be compared with the base's version"
                yield NotChecked(location=document.location, reason=reason)
            elif Version(version.public) > Version(self._current.public):
                note = f"A release of {name} that is later than the base's {self._current}:"
                yield document.finding("later version", [release.version.encode()], note)


def _is_of_the_work_tree(document: Document, roots: str) -> bool:
    """It was installed from there, or it is an editable install: a path file, and no module of its own."""
    if document.path.endswith(".json"):
        return bool(re.search(rf'"file:///({roots})"', re.sub(r'(file://[^"]*?)/?"', r'\1/"', document.text)))
    modules = re.findall(r"(?m)^(.*)\.(?:py|so),", document.text)
    return ".pth," in document.text and all("editable" in module for module in modules)


def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None


def _releases(library: Library, pattern: str) -> Iterator[_Release]:
    for document in library.kept_as(pattern):
        with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            if document.path.endswith(".toml"):
                settings = tomllib.loads(document.text)
                fields = {**settings.get("tool", {}).get("poetry", {}), **settings.get("project", {})}
            elif document.path.endswith(".json"):
                fields = json.loads(document.text)
            else:
                pairs = re.findall(r"(?im)^(name|version)[ \t]*[:=][ \t]*(\S+)", document.text)
                fields = {key.lower(): value for key, value in reversed(pairs)}
            yield _Release(canonicalize_name(fields["name"]), str(fields.get("version", "")), document)
