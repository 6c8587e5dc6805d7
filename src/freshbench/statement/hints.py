"""Tells a hint, which gives the cause or the plan, from a paragraph that says what is wrong or wanted.

The evidence is the change itself: a text that uses the fix's names, and not the tests' names, is about the fix.
"""

import re

from freshbench.ecosystems.interface import ChangeTrees, InterfaceAnalysis
from freshbench.formats.keywords import keywords
from freshbench.formats.markdown import sentences
from freshbench.model.statement import Passage

_FIX_SECTION = re.compile(
    r"(?:(?:the|a|my|proposed|suggested|possible|potential|likely) )*(?:fix(?:es)?|patch|implementation|approach"
    r"|(?:root )?cause)(?: (?:details|notes|analysis|suggestion|and .*))?|how (?:to fix|it works|i fixed)(?: \w+)?"
    r"|(?:possible|potential|suggested) solutions?"
)
# In a feature request, a section titled "solution" or "changes" says what is wanted.
_BUG_SECTION = re.compile(rf"{_FIX_SECTION.pattern}|(?:the |my |proposed )?solution")
_WORK_SECTION = re.compile(
    rf"{_BUG_SECTION.pattern}|(?:key |code |list of )?changes(?: made)?"
    r"|what (?:changed|i changed|i did)|files changed"
)
_ANNOUNCED = re.compile(
    rf"^[*_]*(?:(?:the )?(?:fix|solution|patch)(?: here)?|{_FIX_SECTION.pattern})[*_]*:"
    r"|\b(?:the|an?|one|my|this) (?:\w+ )?(?:fix|solution|patch)(?: \w+){0,2} (?:would|could|might|[a-z]+s)\b"
    r"|\b(?:fix|solv|resolv|address)\w*\b.* by (?:\w+ly |not )?\w+ing\b|^to (?:fix|solve|address)\b"
    r"|\w+ing\b.{0,150}\b(?:fix(?:es|ed)?|solve[sd]?) (?:this|it|the \w+)\b",
    re.IGNORECASE,
)
_CODE_NAME = re.compile(r"`([^`]+)`|(\w+(?:\.\w{2,})+|\w+(?=\()|\w*(?:_\w|[a-z][A-Z])\w*)")
_NAME = re.compile(r"[^\W\d]\w+")
# `&'a` and `<'a>` are lifetimes, `.#name` is a private field, and `#[` starts an attribute.
_TEXT_OR_COMMENT = re.compile(r""""[^"]*"|(?<![&<])'[^'\n]*'|(?<!\.)#(?!\[).*""")
_PLACE = re.compile(r"\blines? \d+|\w\.\w{1,3}:\d+\b")
# A verb in the imperative or the third person, known by the object that follows it: "Skip the", "Clamps each".
_STEP = re.compile(
    r"(?!(?:if|when|whe\w+|while|after|before|since|because|given|once|until|for|in|on|at|as|to|of|by|from|with|without"
    r"|and|but|so|that|all|both|only|even|is|was|\w+ing)\b)[a-z-]+ (?:the|an?|each|every|all|any|its?|them|both)\b"
    r"|.*\b(?:now|instead[.,]|we|I)(?!\w)",
    re.IGNORECASE,
)
# The openings of a title that goes on to name a symptom or a rule. Any other title may name the edit.
_ABOUT_BEHAVIOUR = re.compile(
    r"\W*(?:[\w.-]+: )?(?:fix|stop|avoid|prevent|do not|don't|never|handle|support|allow|accept|reject|raise|preserve)",
    re.IGNORECASE,
)
_DIFF = re.compile(r"^\s*(?:```+ ?(?:diff|patch|suggestion)\b|diff --git |@@ -\d+.* @@)", re.MULTILINE)


class HintDetector:
    def __init__(self, trees: ChangeTrees, analysis: InterfaceAnalysis, examples: str) -> None:
        self.is_feature = any(need.kind in ("name", "parameter") for need in analysis.needs)
        seen = "\n".join([analysis.test_text, examples, *(need.line for need in analysis.needs)])
        added = _TEXT_OR_COMMENT.sub(" ", "\n".join(analysis.fix.logic))
        removed = "\n".join(analysis.fix.removed)
        before = "\n".join(file.before for file in trees.source)
        self._old_lines = {line.strip() for line in before.split("\n")}
        self._paths = [file.path.rpartition("/")[2] for file in trees.source]
        known = {*_NAME.findall(seen), *re.findall(r"\b(?:def|class) ([^\W_]\w*)", added)}
        self._internal_names = {*_NAME.findall(before), *_NAME.findall(added)} - known
        self._new_names = set(_NAME.findall(added)) - set(_NAME.findall(removed)) - known
        self._new_keywords = keywords(" ".join(self._new_names)) - keywords(seen) - keywords(removed)
        # Examples make a title dispensable, so then a single word that is new to the changed files counts.
        self._telling_keywords = self._new_keywords - keywords(before) if examples else set()

    def fix_section_titles(self, passage: Passage) -> re.Pattern[str]:
        if passage.kind != "issue":
            return _WORK_SECTION
        return _FIX_SECTION if self.is_feature else _BUG_SECTION

    def is_hint_in_issue(self, paragraph: str) -> bool:
        """An issue is older than the fix, and its imperatives are steps to reproduce the bug."""
        return _announces_a_fix(paragraph) or not self._new_names.isdisjoint(re.findall(r"(\w+)\(", paragraph))

    def is_hint_in_summary(self, paragraph: str) -> bool:
        """For a title or a changelog entry, which is written for users. After "Fix" comes the symptom."""
        names = _code_names(paragraph)
        is_private = any(re.match(r"_[^_]", name) for name in names & self._internal_names)
        if is_private or names & self._new_names or _PLACE.search(paragraph) or _announces_a_fix(paragraph):
            return True
        borrowed = keywords(paragraph) & self._new_keywords
        is_exempt = self.is_feature or re.match(r"(?i)\W*(?:[\w.-]+: )?fix", paragraph)
        return not is_exempt and (len(borrowed) > 1 or bool(borrowed & self._telling_keywords))

    def may_name_the_edit(self, title: str) -> bool:
        """The doubt is enough to leave out a title where examples show the failing tests."""
        return not self.is_feature and not _ABOUT_BEHAVIOUR.match(title)

    def is_hint_in_body(self, paragraph: str) -> bool:
        """For the body of a commit or a pull request. Of a new feature, the author's steps are the specification."""
        if self.is_hint_in_summary(paragraph) or any(path in paragraph for path in self._paths):
            return True
        has_step = any(_STEP.match(" ".join(sentence.split())) for sentence in sentences(paragraph))
        return not self.is_feature and (has_step or bool(_code_names(paragraph) & self._internal_names))

    def is_patch(self, code: str) -> bool:
        """Whether it is a diff of the files that the fix edits. Another diff may show expected and actual output."""
        if not _DIFF.search(code):
            return False
        lines = {line[1:].strip() for line in map(str.lstrip, code.split("\n")) if len(line) > 12}
        return "diff --git" in code or not lines.isdisjoint(self._old_lines)


def _announces_a_fix(paragraph: str) -> bool:
    return any(_ANNOUNCED.search(" ".join(sentence.split())) for sentence in sentences(paragraph))


def _code_names(text: str) -> set[str]:
    """The names that are written as code."""
    return {name for quoted, bare in _CODE_NAME.findall(text) for name in _NAME.findall(quoted or bare)}
