"""Takes out of a passage what gives the fix, what is about the work, and what has been said already."""

import re
from collections.abc import Iterator

from freshbench.model.statement import Passage, Removal
from freshbench.statement.blocks import Block, blocks, joined, sentences, split_sections
from freshbench.statement.hints import Hints, without_means
from freshbench.statement.leaks import Leaks
from freshbench.statement.wording import is_housekeeping, terms, without_chores

DOCUMENTED = "holds a line of the fix's docstring"
_HOW = "says how the fix works"
_SHOWN = 300
# Words that tell little alone, values and whole names: any of them makes a sentence say something else.
_TURNS = re.compile(r"\b(?:not|no|never|without|only|one|all|before|after)\b|-?\d+|\"[^\"]*\"|\b\w+(?:\.\w+)+")
_FULL_TITLE = 5
_WANTS = re.compile(r"\b(?:should|must|expect(?:ed)?)\b")


class Repeated:
    """Remembers sentences and examples, to drop one that tells nothing new."""

    def __init__(self) -> None:
        self._said: list[set[str]] = []
        self._shown: set[str] = set()

    def without(self, block: Block) -> Block:
        if block.kind == "heading":
            return block
        if block.kind == "code":
            new = (code := "".join(block.text.split())) not in self._shown
            self._shown.add(code)
            return block if new else block._replace(text="")
        return block._replace(text="".join(filter(self._is_new, sentences(block.text))))

    def _is_new(self, sentence: str) -> bool:
        words = terms(sentence) | set(_TURNS.findall(sentence))
        if words and any(words <= earlier for earlier in self._said):
            return False
        self._said.append(words)
        return True


class Scrubber:
    def __init__(self, leaks: Leaks, hints: Hints) -> None:
        self._leaks, self._hints = leaks, hints
        self._repeated = Repeated()
        self._is_first = True
        self.removed: list[Removal] = []

    def __call__(self, passage: Passage) -> str:
        parts, dropped = split_sections(blocks(passage.text), self._hints.sections(passage))
        if section := joined(dropped):
            self._remove(section, _HOW)
        kept = list(self._blocks(parts, passage))
        # An issue's expected and actual results differ in little, and both are needed.
        fresh = [self._repeated.without(block) for block in kept]
        return joined(kept if passage.kind == "issue" else fresh)

    def _blocks(self, parts: list[Block], passage: Passage) -> Iterator[Block]:
        announced = False
        for place, block in enumerate(parts):
            following = parts[place + 1] if place + 1 < len(parts) else None
            if announced and (block.kind == "code" or block.marker.strip()):
                self._remove(block.text, _HOW)
                announced = block.kind != "code"
            elif block.kind == "code":
                announced = False
                yield block._replace(text=self._code(block.text))
            else:
                said = sentences(block.text)
                is_summary = place == 0 or passage.kind == "changelog"
                kept = self._sentences(said, passage, is_summary)
                announced = block.text.endswith(":") and not "".join(kept).endswith(":")
                # "Like this:" must not be left pointing at nothing.
                if kept and kept[-1].endswith(":") and following and following.kind == "code":
                    kept = kept[:-1] if self._why_code(self._renamed(following.text)) else kept
                yield block._replace(text="".join(kept))

    def _sentences(self, said: list[str], passage: Passage, is_summary: bool) -> list[str]:
        hints = self._hints
        judge = hints.in_issue if passage.kind == "issue" else hints.in_summary if is_summary else hints.in_explanation
        kept, turned = [], ""
        for whole in said:
            # "Fix docstrings in nested classes being dropped" opens like a chore, and may be all that there is.
            is_title, self._is_first = self._is_first and len(terms(whole)) >= _FULL_TITLE, False
            if is_housekeeping(whole) and not is_title:
                self._remove(whole, "is a chore")
                continue
            sentence = whole if passage.kind == "issue" else without_means(without_chores(whole))
            why = self._why(sentence) or (_HOW if judge(sentence) else "")
            if not why and passage.kind != "issue" and re.search(r"(?<![\w.])test_\w+|\btests/", sentence):
                why = "is about the tests" * (not is_summary)
            if not why and passage.kind != "issue" and (names := self._leaks.newly_used(sentence)):
                why = f"names {names[0]}, which the fix starts to use"
            # Once a paragraph turns to the fix it stays there, unless it says outright what is wanted.
            turned = why or turned
            if why or (turned and not _WANTS.search(sentence)):
                self._remove(whole, why or f"follows a sentence that {turned}")
                continue
            if passage.kind != "issue" and self._leaks.lines.documents(sentence):
                self._remove(whole, DOCUMENTED)
                continue
            if sentence != without_chores(whole) and passage.kind != "issue":
                self._remove(whole, f"its ending {_HOW}")
            kept.append(sentence)
        return kept

    def _code(self, text: str) -> str:
        text = self._renamed(text)
        if why := self._why_code(text):
            self._remove(text, why)
        return "" if why else text

    def _renamed(self, code: str) -> str:
        """A reporter's example often becomes the hidden test. It is worth keeping under another name."""
        for name in self._leaks.test_names(code):
            code = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "Example" if name[0].isupper() else "example", code)
        return code

    def _why_code(self, code: str) -> str:
        return self._why(code) or ("is a patch" if self._hints.is_patch(code) else "")

    def _why(self, text: str) -> str:
        return next((f"holds {leak.what}" for leak in (*self._leaks.everywhere(text), *self._leaks.in_body(text))), "")

    def _remove(self, text: str, why: str) -> None:
        if (removal := Removal(text=text.strip()[:_SHOWN], why=why)) not in self.removed:
            self.removed.append(removal)
