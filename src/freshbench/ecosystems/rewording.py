"""Rewords the messages of a fix, in any language, so that only the words that a solver was given remain."""

import codecs
import re
from itertools import pairwise

from freshbench.ecosystems.variants import Reference, Splice, spliced
from freshbench.git.repository import GitError

NOT_UTF8 = re.compile("[\udc80-\udcff]")
_ESCAPE = r"\\N\{[^}]*\}|\\x\w\w|\\u\w{4}|\\U\w{8}|\\."
_PLACEHOLDER = r"\{(?:[^{}]|\{[^{}]*\})*\}|%(?:\([^()]+\))?[-#0+]*[\d.*]*(?:l(?=[diuf]))?[a-zA-Z%]|\$\w+"
_WORD = re.compile(r"[^\W\d_]{2,}")
_TOKEN = re.compile(rf"{_ESCAPE}|{_PLACEHOLDER}|(?P<word>{_WORD.pattern})", re.DOTALL)
_FILLER = "zz"


def is_in_base(reference: Reference, text: str, *options: str) -> bool:
    """`options` are those of `git grep`."""
    if "\n" in text:
        return any(text in file.old for file in reference.files)
    try:
        arguments = ("--quiet", "-I", "--fixed-strings", *options, "-f", "-", reference.change.base_commit)
        reference.repo.run("grep", *arguments, stdin=text.encode(errors="surrogateescape"))
    except GitError:
        return False
    return True


def reworded(message: str, given: str) -> str:
    """Misspells each word that `given` lacks, and separates two words unless `given` has them side by side."""
    known = _WORD.findall(re.sub(_ESCAPE, " ", given).lower()) + _WORD.findall(given.lower())
    pairs = set(pairwise(known))
    singles = set(known)
    words = [token for token in _TOKEN.finditer(message) if token["word"]]
    splices = [Splice(*word.span(), _respelt(word[0])) for word in words if word[0].lower() not in singles]
    for left, right in pairwise(words):
        pair = left[0].lower(), right[0].lower()
        if message[left.end() : right.start()] == " " and singles.issuperset(pair) and pair not in pairs:
            splices.append(Splice(left.end(), left.end(), f" {_FILLER}"))
    return spliced(message, splices)


def _respelt(word: str) -> str:
    return codecs.encode(word, "rot13") if word.isascii() else _FILLER
