"""Tells a sentence that says how the fix works from one that says what is wrong or wanted."""

import re
from collections.abc import Sequence

from freshbench.model.statement import Need, Passage
from freshbench.statement.hidden import Hidden
from freshbench.statement.syntax import last_name
from freshbench.statement.trees import Trees
from freshbench.statement.wording import terms

_I = re.IGNORECASE
FIX_SECTION = re.compile(
    r"(?:(?:the|a|my|proposed|suggested|possible|potential|likely) )*(?:fix(?:es)?|patch|implementation|approach"
    r"|(?:root )?cause)(?: (?:details|notes|analysis|suggestion|and .*))?|how (?:to fix|it works|i fixed)(?: \w+)?"
    r"|(?:possible|potential|suggested) solutions?"
)
# In a request for a feature, "solution" and "changes" head what is wanted.
BUG_SECTION = re.compile(rf"{FIX_SECTION.pattern}|(?:the |my |proposed )?solution")
WORK_SECTION = re.compile(
    rf"{BUG_SECTION.pattern}|(?:key |code |list of )?changes(?: made)?"
    r"|what (?:changed|i changed|i did)|files changed"
)
_ANNOUNCED = re.compile(
    rf"^[*_]*(?:(?:the )?(?:fix|solution|patch)(?: here)?|{FIX_SECTION.pattern})[*_]*:"
    r"|\b(?:the|my|this) (?:fix|patch) (?:\w+ly |just |now )?(?:is \w+:|(?!is\b|was\b|has\b)[a-z]+s\b)"
    r"|\bi(?: have|'ve)? (?:added|changed|moved|replaced) (?:an?|the) (?:check|guard|condition|call|line|regex)\b"
    r"|\b(?:the|a|an|one|my|this) (?:\w+ )?(?:fix|solution|patch)(?: \w+){0,2} (?:is|was|would be|could be|might be)"
    r"(?: \w+ly| just)?(?: to\b|:)"
    r"|\b(?:fix(?:e[sd])?|solve[sd]?|resolve[sd]?|address(?:e[sd])?) "
    r"(?:(?:this|it|that|the (?:\w+ )?(?:issue|problem|bug)) )?"
    r"(?:\w+ly )?by \w+ing\b|^to (?:fix|solve|address) (?:this|it|that)\b"
    r"|\b(?:chang|replac|add|remov|swapp|us|mov|wrapp)ing\b.{0,150}\b(?:fix(?:es|ed)?|solve[sd]?) (?:this|it|the \w+)\b"
    r"|\b(?:line|this|it) (?:\d+ )?(?:should|needs to) be (?:changed to|replaced (?:by|with))",
    _I,
)  # fmt: skip
_RESHAPES = r"refactor|rewrite|reimplement|restructure|inline|hoist"
_EXCHANGES = r"convert|switch|extract|introduce|use|replace|move"
_WORKS = (
    rf"{_RESHAPES}|{_EXCHANGES}|wrap|call|cache|store|track|anchor|compare|collect|check|guard|skip|deduplicate"
    r"|resolve|pass|initiali[sz]e|set|reset|change|match|iterate|loop|sort|copy|catch|compute|recompute|build|record"
    r"|remember|insert|append|push|pop|defer|delegate|reuse|route|clamp|cast|coerce|normali[sz]e|look|walk|scan|swap"
    r"|mirror|reorder|thread|forward|derive|tighten|widen|narrow|advance|drop|remove|detect|test|re-?check|bump|extend"
    r"|retry|bind|import|trim|fold|collapse|probe|pin|split|merge|precompute|memoi[sz]e|short-circuit|special-case"
)
_LEAD = r"(?:(?:if|when|after|before|on|for|in) [^,]*, )*(?:(?:also|so|now|instead|then|just|simply|only|we|i),? )*"
_THIS = r"(?:this(?: pr| change| commit| patch)?|it) (?:(?:also|now) )?"
_STEP = re.compile(
    rf"{_LEAD}(?!use cases?\b)(?:(?:(?:{_WORKS})(?:e?d)?|{_THIS}(?:{_WORKS})e?s)\b(?![-_(.']| (?:is|are|of)\b)"
    rf"|(?:{_WORKS})e?s (?:the|an?|it|each|every)\b|add(?:s|ed)? \S+ to\b)",
    _I,
)
_TITLE = re.compile(rf"(?:[\w.-]+: )?(?:(?P<inner>{_RESHAPES})|{_EXCHANGES})(?:e?d)? ", _I)
_SWAP = re.compile(r"`([^`]+)`\s+(?:instead\s+of|rather\s+than)\s+`([^`]+)`")
_QUOTED_CALL = re.compile(r"`((?:\w+\.)*(\w+)\([^`]+\))`")
_TRIED = re.compile(r"(\w+)\([\"'\d\[-]")
_MEANS = re.compile(r"\b(?:use[sd]?|using|with|via|through|call(?:s|ing)?)\s+(?:an?\s+|the\s+)?`?([\w.]*\w)([`(])?", _I)
_BY = re.compile(r",?\s+by\s+(?:\w+ly\s+|not\s+)?\w+ing\b(?!\.)[^;]*?(?=[.;]?\s*$|;)", _I)
_REPAIR = re.compile(r"\W*(?:fix|avoid|prevent|stop|speed|improve|correct)", _I)
_DIFF = re.compile(r"^\s*(?:```+ ?(?:diff|patch|suggestion)\b|diff --git |@@ -\d+.* @@)", re.MULTILINE)


class Hints:
    def __init__(self, trees: Trees, hidden: Hidden, needs: Sequence[Need]) -> None:
        self._is_feature = any(need.kind in ("name", "parameter") for need in needs)
        self._added = "\n".join(line for file in trees.source for line in file.added_code)
        self._removed = "\n".join(line for file in trees.source for line in file.removed)
        self._before = [line.strip() for file in trees.source for line in file.before.split("\n")]
        self._public = {last_name(call.func) for call in hidden.calls}
        self._tested = hidden.text
        self._tested_words = terms(hidden.text)

    def sections(self, passage: Passage) -> re.Pattern[str]:
        """The titles of those that are about the fix."""
        return WORK_SECTION if passage.kind != "issue" else FIX_SECTION if self._is_feature else BUG_SECTION

    def in_issue(self, sentence: str) -> bool:
        """An issue's orders are steps to reproduce, so only an outright proposal counts."""
        return _ANNOUNCED.search(" ".join(sentence.split())) is not None

    def in_summary(self, sentence: str) -> bool:
        """For a title or a changelog entry, which mostly name behaviour, as an order."""
        title = _TITLE.match(sentence)
        # "Use the default width if none is given" is behaviour, which shows in the words that the tests have too.
        reshapes = title and (title["inner"] or len(terms(sentence) & self._tested_words) < 2)
        return self.in_issue(sentence) or bool(reshapes) or self._names_means(sentence) or self._swaps(sentence)

    def in_explanation(self, sentence: str) -> bool:
        """For the body of a commit or a pull request, where an order is a step that the author took.

        Not so where the tests ask for a new name: what is said of that is its specification.
        """
        is_example = not self._public.isdisjoint(_TRIED.findall(sentence))
        step = not (self._is_feature or is_example) and _STEP.match(" ".join(sentence.split()))
        return bool(step) or self.in_summary(sentence) or self._quotes_a_call(sentence)

    def is_patch(self, code: str) -> bool:
        """A diff of the files that the fix edits. Another diff may show expected and actual output."""
        if not _DIFF.search(code):
            return False
        old = {line[1:].strip() for line in map(str.lstrip, code.split("\n")) if len(line) > 12}
        return "diff --git" in code or not old.isdisjoint(self._before)

    def _names_means(self, sentence: str) -> bool:
        """ "with `shlex.split`", where the fix starts to call that and the tests never do."""
        names = [name for name, mark in _MEANS.findall(sentence) if mark or re.search(r"[._]", name)]
        calls = [name for name in names if re.search(rf"(?<!def )\b{re.escape(name)}\(", self._added)]
        return any(name.rpartition(".")[2] not in self._public and self._starts_to_call(name) for name in calls)

    def _swaps(self, sentence: str) -> bool:
        """ "`new` instead of `old`", where that is the edit and not a result that the tests see."""
        pairs = _SWAP.findall(sentence)
        return any(new in self._added and old in self._removed and new not in self._tested for new, old in pairs)

    def _quotes_a_call(self, sentence: str) -> bool:
        calls = [call for call, name in _QUOTED_CALL.findall(sentence) if name not in self._public]
        made = [call for call in calls if call in self._added and f"def {call}" not in self._added]
        return any(call not in self._removed for call in made)

    def _starts_to_call(self, name: str) -> bool:
        return self._added.count(f"{name}(") > self._removed.count(f"{name}(")


def without_means(sentence: str) -> str:
    """ "Fix a hang by checking the size first." becomes "Fix a hang."."""
    return _BY.sub("", sentence) if _REPAIR.match(sentence) else sentence
