"""What a maintainer decided about a task."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from freshbench.model.change import SPEEDUP_KEY
from freshbench.model.record import Value
from freshbench.model.statement import ReviewFlag
from freshbench.model.status import Reason

LONGEST_STATEMENT = 100_000
_LIFTED_ONLY_BY_NAME = (
    Reason.STATEMENT_LEAK,
    Reason.INCOMPLETE_ISSUES,
    Reason.INCOMPLETE_CORPUS,
    Reason.INCOMPLETE_AUDIT,
    Reason.UNSOLVED,
)


def plain_statement(text: str) -> str:
    if len(text) > LONGEST_STATEMENT:
        raise ValueError(f"a statement may have at most {LONGEST_STATEMENT:,} characters")
    if "\0" in text:
        raise ValueError("a statement must be text")
    return re.sub(r"[ \t]*(?:\r\n?|\n)", "\n", text).strip()


def _commit(text: str) -> str:
    if not re.fullmatch(rf"(?:[0-9a-f]{{7,64}}\.\.|{SPEEDUP_KEY})?[0-9a-f]{{7,64}}", text):
        raise ValueError("give the fix commit's hash, or its first 7 digits or more, or BASE..FIX, or speedup:FIX")
    return text


def _word(value: object) -> object:
    word = value.strip().lower().replace("-", "_") if isinstance(value, str) else value
    return {"approved": "approve", "rejected": "reject"}.get(word, word) if isinstance(word, str) else word


def _words(value: object) -> object:
    return [_word(item) for item in value] if isinstance(value, list | tuple) else [_word(value)]


class Decision(Value):
    commit: Annotated[str, BeforeValidator(_word), AfterValidator(_commit)]
    """The fix commit, or its start. Unlike a task's id, it is the same in every workspace. See `Change.key`."""
    repo: str = ""
    verdict: Annotated[Literal["approve", "reject"] | None, BeforeValidator(_word)] = None
    statement: Annotated[str, AfterValidator(plain_statement)] | None = None
    """Replaces the statement, and goes through the same gates."""
    reasons: Annotated[tuple[Reason, ...], BeforeValidator(_words)] = ()
    """The holds that an approval lifts. With none listed, it lifts all but `_LIFTED_ONLY_BY_NAME`."""
    seen: str | None = None
    """`ValidTask.under_review` when it was approved. Another statement or flag needs a new approval."""
    note: str = ""

    def is_about(self, key: str) -> bool:
        """`key` is that of a change, or the `commit` of another decision."""
        given, wanted = self.commit.split(".."), key.split("..")
        return len(given) == len(wanted) and all(map(str.startswith, wanted, given))

    def lifts(self, flag: ReviewFlag, under_review: str) -> bool:
        unchanged = self.seen in (None, under_review) or flag.reason == Reason.OVERLAP_REVIEW
        named = flag.reason in self.reasons if self.reasons else flag.reason not in _LIFTED_ONLY_BY_NAME
        return self.verdict == "approve" and unchanged and named
