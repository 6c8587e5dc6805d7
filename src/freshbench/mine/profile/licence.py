"""Finds a repository's licence at a commit. Where its files disagree, it has none that we can name."""

import re
from collections.abc import Iterator, Mapping

from freshbench.formats.text import decode
from freshbench.git import Repository
from freshbench.mine.profile import spdx
from freshbench.mine.profile.declarations import READERS, declared_in

Found = tuple[str | None, str]
"""An SPDX expression, and where it was found."""

_NONE: Found = None, ""
_LICENCE_FILE = re.compile(r"(?:\w+-)?(?:(?:un)?licen[cs]e|copying)(?:[-_.][\w.-]+)?(?<!\.py)", re.IGNORECASE)
_SAYS_NOTHING = re.compile(r"(?:see |file: ?)?(?:the )?(?:licen[cs]e|copying)(?:\.\w+)?(?: file)?|unknown|", re.I)
_LARGEST_FILE = 200_000


class Licences:
    def __init__(self, repo: Repository, forge: str | None) -> None:
        self._repo = repo
        self._forge = spdx.from_name(forge) if forge else None
        self._known: dict[tuple[tuple[str, str], ...], Found] = {}

    def at(self, commit: str) -> Found:
        rows = (row.partition("\t") for row in self._repo.text("ls-tree", "-z", commit).split("\0"))
        files = {
            name: head.split()[2]
            for head, _, name in rows
            if head.startswith("100") and (name in READERS or _LICENCE_FILE.fullmatch(name))
        }
        if (key := tuple(files.items())) not in self._known:
            contents = [(content or b"")[:_LARGEST_FILE] for _, content in self._repo.blobs(files.values())]
            texts = [decode(content, errors="replace") for content in contents]
            self._known[key] = _choose(dict(zip(files, texts, strict=True)), self._forge)
        return self._known[key]


def _choose(files: Mapping[str, str], forge: str | None) -> Found:
    texts = {name: spdx.from_text(text) for name, text in files.items() if name not in READERS}
    recognised = set(filter(None, texts.values()))
    vague: list[str] = []
    for licence, claim, where in _claims(files):
        if not licence:
            vague.append(claim)
        elif _fits(licence, vague) and (not recognised or recognised & set(re.split(r"[ ()]", licence))):
            return licence, where
        else:
            return _NONE
    # Of two licences, nothing tells whether both hold or either does. A forge would name just one.
    if len(set(texts.values())) > 1:
        return _NONE
    found = next(((licence, name) for name, licence in texts.items() if licence), (forge, "the forge, as it is today"))
    return found if found[0] and _fits(found[0], vague) else _NONE


def _claims(files: Mapping[str, str]) -> Iterator[tuple[str | None, str, str]]:
    """The licence that each claim means, its words, and where it is. Fields go before classifiers."""
    declared = {name: declared_in(name, files[name]) for name in READERS if name in files}
    for name, (field, _) in declared.items():
        if not _SAYS_NOTHING.fullmatch(field):
            yield spdx.from_name(field) or spdx.from_text(field), field, name
    for name, (_, classifiers) in declared.items():
        for one in classifiers:
            yield spdx.from_name(one) if len(set(classifiers)) == 1 else None, one, f"classifier in {name}"


def _fits(licence: str, vague: list[str]) -> bool:
    """ "BSD" fits BSD-3-Clause, and "Proprietary" or "BSD or GPL" does not."""
    family = licence.partition("-")[0]
    return all(re.search(rf"\b{re.escape(family)}", claim, re.I) and not _is_several(claim) for claim in vague)


def _is_several(claim: str) -> bool:
    return re.search(r"\b(?:or(?! later)|and|dual|with)\b|/", claim, re.IGNORECASE) is not None
