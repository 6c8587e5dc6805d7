"""Finds the ways in which a text spells an issue or a pull request, whatever it says of them."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from freshbench.model.tracker import Ref

# Nine digits fit a forge's integers. With a leading zero or a decimal part it is a colour or a version.
NUMBER = r"[1-9][0-9]{0,8}(?![^\W_]|\.\d)"
KEY = r"[a-z][a-z0-9_]{0,29}-[0-9]{1,9}"
_PATH = r"[\w.-]{1,100}(?:/[\w.-]{1,100}){1,8}?"
_ADDRESS = (
    rf"https?://[^\s/]{{1,200}}/(?:(?:api/v3/)?repos/)?(?P<place>{_PATH})(?:/-)?"
    rf"/(?P<folder>issues|work_items|pulls?|merge_requests)/(?P<last>{NUMBER})"
)
_PULL = r"(?:pr|pull[ -]request|pull)"
_SPELLING = re.compile(
    "|".join(
        [
            rf"{_ADDRESS}(?:[/#?][^\s<>()\[\],;]*)?",
            r"[:{](?P<role>issue|bug|ticket|gh|gh-?issue|pr|pull|gh-?pull)[:}]`#?(?P<listed>\d[\d, #]{0,99})`",
            rf"(?<![\w/-])(?:(?:issues?|tickets?|gh)[ -]?#?|(?P<pull>{_PULL})[ -]?#?|bugs? ?#)(?P<worded>{NUMBER})",
            rf"(?:(?<![\w./&-])|(?<=\d/)(?=#))(?P<owner>{_PATH}|[\w.-]{{1,100}}(?<=\w))?#(?P<number>{NUMBER})",
            rf"(?:https?://\S{{1,200}}/browse/|(?<![^\W_]))(?P<key>{KEY})(?![^\W_]|\.\d)",
            r"https?://\S+",  # so that nothing inside another address counts
        ]
    ),
    re.IGNORECASE | re.ASCII,
)
_GLUED_KEYWORD = re.compile(r"\b(fix(?:e[sd])?|close[sd]?|resolve[sd]?)(?=#\d)", re.IGNORECASE)
_LINK = re.compile(
    r"\[(?P<label>[^\[\]\n]{0,200})\]\((?P<target>[^()\s]{1,500})\)"
    r"|`(?P<rst_label>[^`<>\n]{0,200})<(?P<rst_target>[^<>\s]{1,500})>`__?"
)
_UNSAID = re.compile(
    r"<!--.*?(?:-->|\Z)|<blockquote>.*?(?:</blockquote>|\Z)|^ {0,3}(```|~~~)[^`\n]*$.*?(?:^ {0,3}\1|\Z)|^ {0,3}>[^\n]*",
    re.DOTALL | re.MULTILINE,
)


class Spelt(NamedTuple):
    ref: Ref
    start: int
    end: int
    pull: bool = False
    """The text itself calls it a pull request."""
    worded: bool = False
    """The text itself calls it an issue."""


class Address(NamedTuple):
    repo: str
    key: str
    pull: bool


def address(url: str) -> Address | None:
    match = re.match(_ADDRESS, url.strip(), re.IGNORECASE | re.ASCII)
    if not match:
        return None
    folder = match["folder"].lower()
    # GitLab counts merge requests apart from issues, so they need keys of their own.
    key = f"!{match['last']}" if folder == "merge_requests" else match["last"]
    return Address(match["place"].lower(), key, folder not in ("issues", "work_items"))


def own_words(text: str) -> str:
    """Without comments, quotations and blocks of code, and with each link as one word."""

    def word(link: re.Match[str]) -> str:
        target = link["target"] or link["rst_target"]
        return target if address(target) else link["label"] or link["rst_label"] or ""

    said = _UNSAID.sub("\n", "\n".join(text.splitlines()))
    return _GLUED_KEYWORD.sub(r"\1 ", _LINK.sub(word, said))


class Spelling:
    """`names` are those of the mined repository, and `keys` those that its trackers hold."""

    def __init__(self, names: Collection[str], keys: Collection[str] = ()) -> None:
        self._names = [name.lower() for name in names]
        self._keys = set(keys)
        self._projects = {key.rpartition("-")[0] for key in keys}

    def ref(self, repo: str, key: str) -> Ref:
        repo = repo.lower()
        # A clone without a remote is known by its folder's name alone.
        own = repo in self._names or (repo.rpartition("/")[2] in self._names and "/" not in "".join(self._names))
        return Ref(repo="" if own else repo, key=key)

    def key(self, text: str) -> Ref | None:
        """One that the trackers lack counts if they hold its project: its absence must be noticed."""
        held = text.upper() in self._keys or text.rpartition("-")[0] in self._projects
        return Ref(key=text.upper()) if held else None

    def find(self, text: str) -> Iterator[Spelt]:
        for match in _SPELLING.finditer(text):
            start, end = match.span()
            if match["place"] and (found := address(match[0])):
                yield Spelt(self.ref(found.repo, found.key), start, end, pull=found.pull)
            elif match["role"]:
                for number in re.findall(rf"\b{NUMBER}", match["listed"]):
                    yield Spelt(Ref(key=number), start, end, pull=match["role"].lower().endswith(("pr", "pull")))
            elif match["worded"]:
                ref = self.key(match[0]) or Ref(key=match["worded"])
                yield Spelt(ref, start, end, pull=ref.key.isdigit() and bool(match["pull"]), worded=not match["pull"])
            elif match["number"]:
                yield Spelt(self.ref(self._repo(match["owner"] or ""), match["number"]), start, end)
            elif match["key"] and (keyed := self.key(match["key"])):
                yield Spelt(keyed, start, end, worded=True)

    def _repo(self, written: str) -> str:
        """One word before the # is the owner on GitHub, and a project of the same group on GitLab."""
        if not written or "/" in written:
            return written
        if any(written.lower() in name.split("/") for name in self._names):
            return ""
        return "/".join([*self._names[0].split("/")[:-1], written])
