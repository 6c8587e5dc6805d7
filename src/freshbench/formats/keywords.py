"""Extracts the keywords of English text, and recognises housekeeping sentences about tests, docs or reviews."""

import re

_STOP_WORDS = frozenset(
    """a about add added adds after again all also an and any are as at be been before being better both bug bugs but
    by can cannot case cases change changed changes chore code correct correctly could did do does doc docs document
    documentation done each even feat feature few fix fixed fixes fixing for from get had handle handled handles
    handling has have here how if implement improve improved in incorrect incorrectly instead into is issue issues it
    its just like logic make makes may minor more most must need needs new no not now of on one only or other our out
    problem proper properly refactor regression removed same see should small so some sometimes still such support test
    testing tests than that the their them then there these they thing things this those to too up update updated
    updates us use used uses using various version very via was we were what when where whether which while why will
    with without work working works would wrong you your""".split()  # noqa: SIM905
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+(?:\.\d+)*|[^\W\da-zA-Z_]{1,2}")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ings?|ed|es|s|e|ly)$")
_CERTAIN_CHORES = (
    r"(?:tests?|testing|test ?cases?|coverage|doctests?|fixtures?|docs?|docstrings?|documentation|change ?log"
    r"|readme|authors|stubs?|typos?|lint\w*|flake8|ruff|black|mypy|pyright|pre-commit|ci"
    r"|type hints?|version(?:changed|added)|pr|benchmarks?|\S+\.(?:md|rst|toml))"
)
# The software itself may deal with these, so they count as chores only if the sentence says little else.
_CHORES = rf"(?:{_CERTAIN_CHORES}|changes|news|history|spelling|formatting|typing|annotations|comments?)"
_KIND = r"(?:an?|the|some|more|new|missing|unit|regression|golden|failing|existing|focused|dedicated|related|and|in)"
_DOING = (
    r"(?:add(?:s|ed|ing)?|updat(?:e[sd]?|ing)|fix(?:e[sd])?|includ(?:e[sd]?|ing)|improve[sd]?|extend(?:s|ed)?"
    r"|adjust(?:s|ed)?|move[sd]?|put)"
)
_HOUSEKEEPING = re.compile(
    "|".join(
        [
            r"(?:fixup|squash|amend)! .*|\[pre-commit\.ci\].*",
            r"(?:tests?|docs?|ci|style|chore|build|refactor)(?:\(.*\))?: .*",
            r"(?:apply|address)\w* (?:\S+ ){0,3}(?:suggestions?|review|comments|feedback)(?:(?::| from| by| on) .*)?",
            r"(?:code )?review (?:feedback|comments).*",
            rf"(?:(?:also|i|we|have|this|pr|commit|change|i've) )*{_DOING} (?:{_KIND} )*(?:\S+ )?{_CERTAIN_CHORES}"
            r"(?:(?:,|,? (?:and|for|to|that|which|in|so|covering|of|entry|fragments?|tag|build|failures?|cases?))"
            r"\b.*)?",
            rf"(?:also )?{_DOING} (?:{_KIND} )*(?:{_CHORES}|\S+\.py)(?: entry| fragment| file|,? and {_CHORES})?",
            rf"{_DOING} (?:\S+ ){{0,3}}tests?",
            rf"(?:{_KIND} )*{_CHORES}(?: fix(?:es)?| entry)?",
            r"update|bump|fix(?:es)?|refine\w*(?:,? and .*)?|simplify|tweaks?|format|clean ?up|wip|nits?|refactor",
            r"(?:verified|tested|confirmed) (?:against|with|on|that|by|locally).*|all (?:\w+ )*tests pass.*",
            r"(?:thanks?|thank you|cheers)\b(?!.*\b(?:but|expect|should)\b).{0,80}|(?:hi|hello)\b.{0,20}",
            r"(?:i(?:'m| am|'d| would| can)|happy|glad) .*\b(?:pr|pull request)\b.*",
            r"revert \".*|(?:changes for |prepare |bump )?(?:version|release) v?[\d.]+",
        ]
    ),
    re.IGNORECASE,
)  # fmt: skip


def keywords(text: str) -> set[str]:
    """The stems of all words but stop words. `snake_case` and `CamelCase` names are split into words."""
    return {_ENDING.sub("", word) for word in map(str.casefold, _WORD.findall(text)) if word not in _STOP_WORDS}


def is_housekeeping(sentence: str) -> bool:
    return _HOUSEKEEPING.fullmatch(" ".join(sentence.split()).strip("-*+.!# ")) is not None


def has_word(text: str, word: str) -> bool:
    """Whether the text has a whole word or phrase, however its lines are wrapped."""
    return re.search(r"(?<!\w)" + r"\s+".join(map(re.escape, word.split())) + r"(?!\w)", text) is not None
