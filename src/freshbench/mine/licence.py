"""Finds a repository's licence at a commit, as an SPDX expression, from its package metadata and licence files."""

import ast
import configparser
import hashlib
import re
import tomllib
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from freshbench.formats.text import decode
from freshbench.git.repository import Repository

_Finding = tuple[str | None, str]
"""An SPDX expression, and where it was found."""

_NONE: _Finding = None, ""
_LICENCE_FILE = re.compile(r"(?:\w+-)?(?:(?:un)?licen[cs]e|copying)(?:[-_.][\w.-]+)?(?<!\.py)", re.IGNORECASE)
_SAYS_NOTHING = re.compile(r"(?:see |file: ?)?(?:the )?(?:licen[cs]e|copying)(?:\.\w+)?(?: file)?|unknown|", re.I)
_SEVERAL = re.compile(r"\b(?:or(?! later)|and|dual|with)\b|/", re.IGNORECASE)
_LARGEST_FILE = 200_000


class LicenceFinder:
    def __init__(self, repo: Repository, forge: str | None) -> None:
        self._repo = repo
        self._forge = spdx_from_name(forge) if forge else None
        self._known: dict[tuple[tuple[str, str], ...], _Finding] = {}

    def at(self, commit: str) -> _Finding:
        top = (entry for entry in self._repo.entries(commit, recursive=False) if entry.mode.startswith("100"))
        files = {name: oid for _, oid, name in top if name in _METADATA_READERS or _LICENCE_FILE.fullmatch(name)}
        key = tuple(files.items())
        if key not in self._known:
            contents = [(content or b"")[:_LARGEST_FILE] for _, content in self._repo.blobs(files.values())]
            texts = [decode(content, errors="replace") for content in contents]
            self._known[key] = _choose(dict(zip(files, texts, strict=True)), self._forge)
        return self._known[key]


def _choose(files: Mapping[str, str], forge: str | None) -> _Finding:
    """Package metadata comes first, then licence files, then the forge. If they disagree, there is no answer."""
    texts = {name: spdx_from_text(text) for name, text in files.items() if name not in _METADATA_READERS}
    recognised = set(filter(None, texts.values()))
    vague: list[str] = []
    for licence, claim, where in _claims(files):
        if not licence:
            vague.append(claim)
        elif _fits(licence, vague) and (not recognised or recognised & set(re.split(r"[ ()]", licence))):
            return licence, where
        else:
            return _NONE
    # With two licence files, nothing tells whether both apply or either does. A forge would name just one.
    if len(set(texts.values())) > 1:
        return _NONE
    found = next(((licence, name) for name, licence in texts.items() if licence), (forge, "the forge, as it is today"))
    return found if found[0] and _fits(found[0], vague) else _NONE


def _claims(files: Mapping[str, str]) -> Iterator[tuple[str | None, str, str]]:
    """Each statement in the metadata: its SPDX form if it has one, its words, and its place. Classifiers come last."""
    declared = {name: _read_declaration(name, files[name]) for name in _METADATA_READERS if name in files}
    for name, (field, _) in declared.items():
        if not _SAYS_NOTHING.fullmatch(field):
            yield spdx_from_name(field) or spdx_from_text(field), field, name
    for name, (_, classifiers) in declared.items():
        for classifier in classifiers:
            licence = spdx_from_name(classifier) if len(set(classifiers)) == 1 else None
            yield licence, classifier, f"classifier in {name}"


def _fits(licence: str, vague: list[str]) -> bool:
    """Whether the licence agrees with the vague claims: "BSD" fits BSD-3-Clause, and "BSD or GPL" does not."""
    family = licence.partition("-")[0]
    return all(re.search(rf"\b{re.escape(family)}", claim, re.I) and not _SEVERAL.search(claim) for claim in vague)


def _read_declaration(name: str, text: str) -> tuple[str, list[str]]:
    """A metadata file's licence field, and the last part of each licence classifier. Nothing in the file is run."""
    try:
        field, classifiers = _METADATA_READERS[name](text)
    except (ValueError, SyntaxError, RecursionError, MemoryError, configparser.Error):
        return "", []
    listed = classifiers if isinstance(classifiers, list) else []
    paths = [[part.strip() for part in classifier.split("::")] for classifier in listed if isinstance(classifier, str)]
    names = [path[-1] for path in paths if path[0] == "License" and path[-1] not in ("License", "OSI Approved")]
    return field.strip() if isinstance(field, str) else "", names


def _pyproject(text: str) -> tuple[object, object]:
    table = tomllib.loads(text)
    field = _at(table, "project.license.text") or _at(table, "project.license") or _at(table, "tool.poetry.license")
    return field, _at(table, "project.classifiers") or _at(table, "tool.poetry.classifiers")


def _at(table: Any, path: str) -> object:
    for key in path.split("."):
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _setup_cfg(text: str) -> tuple[object, object]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    keys = ("license_expression", "license", "classifiers")
    expression, name, classifiers = (parser.get("metadata", key, fallback="") for key in keys)
    return expression or name, classifiers.splitlines()


def _setup_py(text: str) -> tuple[object, object]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    given = {
        keyword.arg: _literal(keyword.value)
        for call in calls
        if getattr(call.func, "id", getattr(call.func, "attr", "")) == "setup"
        for keyword in call.keywords
    }
    return given.get("license_expression") or given.get("license"), given.get("classifiers")


def _literal(node: ast.expr) -> object:
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(item) for item in node.elts]
    return node.value if isinstance(node, ast.Constant) else None


_METADATA_READERS: Mapping[str, Callable[[str], tuple[object, object]]] = {
    "pyproject.toml": _pyproject,
    "setup.cfg": _setup_cfg,
    "setup.py": _setup_py,
}


# Common names of each licence, without the words in _FILLER. "BSD" or "Apache" alone is ambiguous.
_NAMES = {
    "MIT": ("mit", "expat", "mit expat"),
    "MIT-0": ("mit no attribution mit 0",),
    "ISC": ("isc", "isc iscl"),
    "0BSD": ("zero clause bsd 0bsd",),
    "BSD-2-Clause": ("bsd 2 clause", "2 clause bsd", "simplified bsd"),
    "BSD-3-Clause": ("bsd 3 clause", "3 clause bsd", "new bsd", "modified bsd", "revised bsd"),
    "Apache-2.0": ("apache 2", "apache 2 0", "apache2"),
    "MPL-2.0": ("mpl 2 0", "mozilla public 2 0", "mozilla public 2 0 mpl 2 0"),
    "EPL-2.0": ("eclipse public 2 0 epl 2 0",),
    "BSL-1.0": ("boost 1 0 bsl 1 0",),
    "CC0-1.0": ("cc0 1 0 universal cc0 1 0 public domain dedication",),
    "Unlicense": ("unlicense", "unlicense unlicense"),
    "GPL-2.0-or-later": ("gplv2+", "gnu general public v2 or later gplv2+"),
    "GPL-3.0-or-later": ("gplv3+", "gnu general public v3 or later gplv3+"),
    "LGPL-3.0-or-later": ("lgplv3+", "gnu lesser general public v3 or later lgplv3+"),
    "AGPL-3.0-or-later": ("agplv3+", "gnu affero general public v3 or later agplv3+"),
}
_BY_NAME = {name: spdx for spdx, names in _NAMES.items() for name in names}
_FILLER = {"the", "license", "licence", "version", "software"}

# Each is a pattern for the words of a whole licence, so that one more clause makes it another licence.
_WHO = r"(?:\w+ ){1,14}?"
_BSD = (
    r"redistribution and use in source and binary forms with or without modification are permitted provided that the "
    r"following conditions are met (?:1 )?redistributions of source code must retain the above copyright notice this "
    r"list of conditions and the following disclaimer (?:2 )?redistributions in binary form must reproduce the above "
    r"copyright notice this list of conditions and the following disclaimer in the documentation and or other "
    r"materials provided with the distribution "
)
_NO_ENDORSEMENT = (
    rf"(?:3 )?(?:neither )?the names? of {_WHO}may (?:not )?be used to endorse or promote products derived from this "
    r"software without specific prior written permission "
)
_BSD_DISCLAIMER = (
    rf"this software is provided by {_WHO}as is and any express or implied warranties including but not limited to "
    r"the implied warranties of merchantability and fitness for a particular purpose are disclaimed in no event shall "
    rf"{_WHO}be liable for any direct (?:\w+ ){{55,70}}?even if advised of the possibility of such damage"
)
_SHORT = {
    "MIT": r"permission is hereby granted free of charge to any person obtaining a copy of this software and "
    r"associated documentation files the software to deal in the software without restriction including without "
    r"limitation the rights to use copy modify merge publish distribute sublicense and or sell copies of the software "
    r"and to permit persons to whom the software is furnished to do so subject to the following conditions the above "
    r"copyright notice and this permission notice (?:including the next paragraph )?shall be included in all copies "
    r"or substantial portions of the software the software is provided as is without warranty of any kind "
    r"(?:\w+ ){55,68}?or the use or other dealings in the software",
    "ISC": r"permission to use copy modify and (?:or )?distribute this software for any purpose with or without fee "
    r"is hereby granted provided that the above copyright notice and this permission notice appear in all copies the "
    r"software is provided as is (?:\w+ ){60,76}?with the use or performance of this software",
    "BSD-2-Clause": _BSD + _BSD_DISCLAIMER,
    "BSD-3-Clause": _BSD + _NO_ENDORSEMENT + _BSD_DISCLAIMER,
}
_APACHE = re.compile(
    r"(terms and conditions for use reproduction and distribution 1 .* any such warranty or additional liability)"
    r"(?: end of terms and conditions)?(?: appendix how to apply (?:\w+ ){75,95}?third party archives)?"
    r"(?: copyright (?:\w+ ){1,20}?licensed under the apache (?:\w+ ){60,85}?limitations under the license)?$"
)
_APACHE_TERMS = "c876a853e3837603a39d56da29306b74786b34411bf636ce5072eb840e764cab"
"""The SHA-256 of the words of the nine sections of Apache-2.0."""
# What may stand before a licence's terms.
_NOTICE = re.compile(r"\W*(?:copyright\b|\(c\)|©|all rights reserved|spdx-|https?:).*", re.IGNORECASE)
_TITLE_WORDS = 12
_RESTRICTS = re.compile(r"\b(?:not|non|no|only|except|unless|commercial|portions|parts|some|dual|either)\b")


def spdx_from_name(name: str) -> str | None:
    """The SPDX form of an expression in any case, a common name, or the last part of a classifier."""
    try:
        return canonicalize_license_expression(name)
    except InvalidLicenseExpression:
        return _BY_NAME.get(" ".join(word for word in re.findall(r"[a-z\d+]+", name.lower()) if word not in _FILLER))


def spdx_from_text(text: str) -> str | None:
    """The SPDX form of a licence's text. A GNU text is not recognised, as it does not say "or later" or "only"."""
    lines = text.splitlines()
    start = next((at for at, line in enumerate(lines) if re.search("permission|redistribution|terms", line, re.I)), 0)
    title = [line for line in lines[:start] if not _NOTICE.fullmatch(line)]
    words = " ".join(re.findall(r"[^\W_]+", "\n".join(title + lines[start:]).lower()))
    for spdx, pattern in _SHORT.items():
        match = re.search(f"{pattern}$", words)
        if match and _is_title(words[: match.start()]):
            return spdx
    match = _APACHE.search(words)
    if match and _is_title(words[: match.start()]):
        return "Apache-2.0" if hashlib.sha256(match[1].encode()).hexdigest() == _APACHE_TERMS else None
    return None


def _is_title(words: str) -> bool:
    return len(words.split()) <= _TITLE_WORDS and not _RESTRICTS.search(words)
