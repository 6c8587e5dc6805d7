"""Removes from a passage whatever gives the fix away, is only housekeeping, or has been said already."""

import re
from collections.abc import Iterator

from freshbench.ecosystems.interface import ChangeTrees, InterfaceAnalysis
from freshbench.formats.keywords import is_housekeeping, keywords, without_chores
from freshbench.formats.markdown import (
    MarkdownBlock,
    RepeatFilter,
    join_blocks,
    parse_blocks,
    sentences,
    split_sections,
)
from freshbench.model.statement import Passage, Removal
from freshbench.statement.leaks import LeakFinder

_EXPLAINS_FIX = "says how the fix works"
_LONGEST_QUOTE = 300
_KEYWORDS_IN_A_FULL_TITLE = 5

_I = re.IGNORECASE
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
_REQUIREMENT = re.compile(r"\b(?:should|must|expect(?:ed)?)\b")
_TEST_MENTION = re.compile(r"(?<![\w.])test_\w+|\btests/")


class Redactor:
    """Redacts the passages of one statement in order, and records each removal for the reviewer."""

    def __init__(self, leaks: LeakFinder, hints: "HintDetector") -> None:
        self._leaks = leaks
        self._hints = hints
        self._repeats = RepeatFilter()
        self._is_first_sentence = True
        self.removed: list[Removal] = []
        self.docstring_quotes: list[str] = []
        """The sentences that were removed only because a docstring of the fix has them too."""

    def redact(self, passage: Passage) -> str:
        blocks, dropped = split_sections(parse_blocks(passage.text), self._hints.fix_section_titles(passage))
        fix_sections = join_blocks(dropped)
        if fix_sections:
            self._record(fix_sections, _EXPLAINS_FIX)
        kept = list(self._redact_blocks(blocks, passage))
        without_repeats = [self._repeats.without_repeats(block) for block in kept]
        # An issue keeps its repeats. Its expected and actual results differ little, and both are needed.
        return join_blocks(kept if passage.kind == "issue" else without_repeats)

    def _redact_blocks(self, blocks: list[MarkdownBlock], passage: Passage) -> Iterator[MarkdownBlock]:
        # When a sentence that ends in a colon is removed, so is the list or example that it introduces.
        lost_introduction = False
        for position, block in enumerate(blocks):
            following = blocks[position + 1 : position + 2]
            next_code = following[0].text if following and following[0].kind == "code" else ""
            if lost_introduction and (block.kind == "code" or block.marker.strip()):
                self._record(block.text, _EXPLAINS_FIX)
                lost_introduction = block.kind != "code"
            elif block.kind == "code":
                lost_introduction = False
                code = self._rename_tests(block.text)
                fault = self._code_fault(code)
                if fault:
                    self._record(code, fault)
                yield block._replace(text="" if fault else code)
            else:
                kept = self._redact_sentences(block.text, passage, position == 0 or passage.kind == "changelog")
                introduces = "".join(kept).endswith(":")
                lost_introduction = block.text.endswith(":") and not introduces
                # "Like this:" must not be left pointing at an example that is removed.
                if introduces and next_code and self._code_fault(self._rename_tests(next_code)):
                    kept.pop()
                yield block._replace(text="".join(kept))

    def _redact_sentences(self, paragraph: str, passage: Passage, is_summary: bool) -> list[str]:
        is_issue = passage.kind == "issue"
        kept = []
        earlier_fault = ""
        for original in sentences(paragraph):
            # "Fix docstrings in nested classes being dropped" starts like a chore, but may be the only description.
            is_title = self._is_first_sentence and len(keywords(original)) >= _KEYWORDS_IN_A_FULL_TITLE
            self._is_first_sentence = False
            if is_housekeeping(original) and not is_title:
                self._record(original, "is a chore")
                continue
            sentence = original if is_issue else without_chores(original)
            if not is_issue and _REPAIR.match(sentence):
                sentence = _BY.sub("", sentence)  # "Fix a hang by checking the size first" becomes "Fix a hang".
            fault = self._sentence_fault(sentence, is_issue=is_issue, is_summary=is_summary)
            if fault:
                self._record(original, fault)
                earlier_fault = fault
            elif earlier_fault and not _REQUIREMENT.search(sentence):
                # Once a paragraph turns to the fix, the rest is about the fix too, unless it states a requirement.
                self._record(original, f"follows a sentence that {earlier_fault}")
            elif not is_issue and self._leaks.fix_lines.quotes_docstring(sentence):
                self.docstring_quotes.append(self._record(original, "holds a line of the fix's docstring").text)
            else:
                if not is_issue and sentence != without_chores(original):
                    self._record(original, f"its ending {_EXPLAINS_FIX}")
                kept.append(sentence)
        return kept

    def _sentence_fault(self, sentence: str, *, is_issue: bool, is_summary: bool) -> str:
        """Why the sentence must be removed, or "" if it may stay."""
        leak = self._leak_fault(sentence)
        if leak:
            return leak
        if is_issue:
            return _EXPLAINS_FIX if _proposes_a_fix(sentence) else ""
        is_hint = self._hints.is_hint_in_summary if is_summary else self._hints.is_hint_in_body
        if is_hint(sentence):
            return _EXPLAINS_FIX
        if not is_summary and _TEST_MENTION.search(sentence):
            return "is about the tests"
        names = self._leaks.newly_used_names(sentence)
        return f"names {names[0]}, which the fix starts to use" if names else ""

    def _rename_tests(self, code: str) -> str:
        """A reporter's example often becomes the hidden test. It is worth keeping under another name."""
        for name in self._leaks.test_names(code):
            code = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "Example" if name[0].isupper() else "example", code)
        return code

    def _code_fault(self, code: str) -> str:
        return self._leak_fault(code) or ("is a patch" if self._hints.is_patch(code) else "")

    def _leak_fault(self, text: str) -> str:
        leaks = [*self._leaks.identifying_leaks(text), *self._leaks.code_leaks(text)]
        return f"holds {leaks[0].kind}" if leaks else ""

    def _record(self, text: str, why: str) -> Removal:
        removal = Removal(text=text.strip()[:_LONGEST_QUOTE], why=why)
        if removal not in self.removed:
            self.removed.append(removal)
        return removal


class HintDetector:
    """Tells a hint, which says how the fix works, from a sentence that says what is wrong or wanted."""

    def __init__(self, trees: ChangeTrees, analysis: InterfaceAnalysis) -> None:
        self._is_feature = any(need.kind in ("name", "parameter") for need in analysis.needs)
        self._added = "\n".join(analysis.fix.code)
        self._removed = "\n".join(analysis.fix.removed)
        self._old_lines = [line.strip() for file in trees.source for line in file.before.split("\n")]
        self._called_by_tests = analysis.called_names
        self._test_text = analysis.test_text
        self._test_keywords = keywords(analysis.test_text)

    def fix_section_titles(self, passage: Passage) -> re.Pattern[str]:
        if passage.kind != "issue":
            return _WORK_SECTION
        return _FIX_SECTION if self._is_feature else _BUG_SECTION

    def is_hint_in_summary(self, sentence: str) -> bool:
        """For a title or a changelog entry, where an imperative mostly describes behaviour."""
        title = _TITLE.match(sentence)
        # "Use the default width if none is given" describes behaviour, and so shares keywords with the tests.
        if title and (title["inner"] or len(keywords(sentence) & self._test_keywords) < 2):
            return True
        return _proposes_a_fix(sentence) or self._names_a_new_call(sentence) or self._describes_a_swap(sentence)

    def is_hint_in_body(self, sentence: str) -> bool:
        """For the body of a commit or a pull request, where an imperative is a step that the author took.

        The exception is a new feature, where such sentences are its specification.
        """
        is_example = not self._called_by_tests.isdisjoint(_TRIED.findall(sentence))
        if not (self._is_feature or is_example) and _STEP.match(" ".join(sentence.split())):
            return True
        return self.is_hint_in_summary(sentence) or self._quotes_a_new_call(sentence)

    def is_patch(self, code: str) -> bool:
        """Whether it is a diff of the files that the fix edits. Another diff may show expected and actual output."""
        if not _DIFF.search(code):
            return False
        lines = {line[1:].strip() for line in map(str.lstrip, code.split("\n")) if len(line) > 12}
        return "diff --git" in code or not lines.isdisjoint(self._old_lines)

    def _names_a_new_call(self, sentence: str) -> bool:
        """Matches "with `shlex.split`" if the fix starts to call that function and the tests never do."""
        names = [name for name, mark in _MEANS.findall(sentence) if mark or re.search(r"[._]", name)]
        calls = [name for name in names if re.search(rf"(?<!def )\b{re.escape(name)}\(", self._added)]
        untested = [name for name in calls if name.rpartition(".")[2] not in self._called_by_tests]
        return any(self._added.count(f"{name}(") > self._removed.count(f"{name}(") for name in untested)

    def _describes_a_swap(self, sentence: str) -> bool:
        """Matches "`new` instead of `old`" if that is the edit, and not a result that the tests see."""
        pairs = _SWAP.findall(sentence)
        return any(new in self._added and old in self._removed and new not in self._test_text for new, old in pairs)

    def _quotes_a_new_call(self, sentence: str) -> bool:
        calls = [call for call, name in _QUOTED_CALL.findall(sentence) if name not in self._called_by_tests]
        made = [call for call in calls if call in self._added and f"def {call}" not in self._added]
        return any(call not in self._removed for call in made)


def _proposes_a_fix(sentence: str) -> bool:
    """This is the only kind of hint that is removed from an issue, whose imperatives are steps to reproduce."""
    return _ANNOUNCED.search(" ".join(sentence.split())) is not None
