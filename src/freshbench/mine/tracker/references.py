"""Which issues a text names as its own, as against those that it only mentions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from freshbench.mine.tracker.spelling import KEY, NUMBER, Spelling, Spelt, own_words
from freshbench.model.tracker import Ref

_I = re.IGNORECASE
# More than this is a release's notes or a reformatting, and describes other changes.
_LONGEST_ENTRY = 40
_CONTEXT = 100

_BETWEEN = re.compile(r"[\]`_*>)]*[ \t]*(?:[,&/+]|,? ?and(?: also)?)?(?:[ \t]*\n[ \t]*[-*] )?[ \t]*[\[`*<(]*", _I)
_WRAPPED = re.compile(r"[\]`_*>]* ?(?:,|,? ?and)\s+[\[`*<]*|,?\s+and +", _I)
# The noun itself may be a part of the reference that follows, as in "the issue #12".
_NOUN = r"(?:the |an? )?(?:(?:github|gitlab|jira) )?(?:(?:issues?|bugs?|tickets?)[\s:]*)?"
_OPENING = r"(?:(?<=\w)\(|[\s\[`*<]*)\Z"
_KEYWORD = re.compile(
    r"(?<![\w/-])(?:(?P<noun>(?:bug ?|hot)?fix(?:es)?)(?P<for> for)?|fix(?:ed|ing)|clos(?:e[sd]?|ing)"
    r"|(?:re)?solv(?:e[sd]?|ing)|implement(?:s|ed|ing)?|address(?:e[sd]|ing)?)"
    rf"[*_]*(?: ?:[*_]*(?:\s+[-*] )?)?(?![ \t]*\n[ \t]*\n)\s*{_NOUN}{_OPENING}",
    _I,
)
_NEGATION = re.compile(
    r"(?:\b(?:not|cannot|never|without|nor|neither|no longer|fails?|failed|unable|instead of|rather than)"
    r"|n['\u2019]t|\b(?:does|do|did|wo|ca)nt)[*_]*"
    r"(?:\s+(?:(?!only)\w+ly|yet|quite|to|try|attempt|aim|meant|intended|enough|going|(?:fix|close|resolve) or))*"
    r"[\s*_]*\Z",
    _I,
)
_EARLIER_FIX = re.compile(r"\b(?:the|in|from|by|of|after|previous|earlier|original)\s+\Z", _I)
_BULLET = re.compile(r"\n(?=[ \t]*[-*+] )")
_MENTION = re.compile(
    r"\b(?:see(?: also)?|cf\.?|refs?\.?|references?|referenc(?:ed|ing)|relate[sd](?: to)?|similar to|follow[- ]?up"
    r"(?: (?:to|of|on|for))?|from|since|after|before|by|in|than|like|unlike|per|not|revert(?:s|ed|ing)?|depends on"
    r"|discussion)"
    rf"[\s:]+{_NOUN}[\[`*<]*\Z",
    _I,
)
_TRAILER = re.compile(r"(?:\A|\n)[-* ]*(?:(?:github|gitlab|jira)[- ]?)?(?:issues?|bugs?|tickets?|jira)[*: ]+\Z", _I)
_KEY_LINE = re.compile(r"(?:\A|\n)[-* ]*(?:refs?:? *)?\[?\Z", _I)
_LINE_END = re.compile(r"[\].> \t]*(?:\n|\Z)")
_LEADING = re.compile(rf"\W*(?:\w+(?:\([^()]*\))?!?: +|\w+\(|(?:backport|cherry[- ]pick)(?: of)? )?{_NOUN}\[?", _I)
_PREPOSITION = re.compile(r"\b(?:for|of|to|on|with|about|and|or|at|as)\s+\Z", _I)
_BRANCH = re.compile(
    rf"(?:(?:\A|[-_/])(?:issues?|ticket|(?:bug|hot)?fix(?:es)?|bug|closes?)[-_/]?#?|(?:\A|/)(?:gh-?|#|(?=\d+(?:[-_][a-z]|\Z))))"
    rf"({NUMBER})(?![-_](?:bits?\b|\d\d[-_]\d\d))",
    _I,
)
_FRAGMENT = re.compile(
    rf"(?:gh-?|issue[-_]?)?({NUMBER}|{KEY})(?:\.(?!(?:md|markdown|rst|txt|adoc|x)\b)[a-z].*)"
    rf"|.*\bgh-issue-([1-9][0-9]{{0,8}})\..*",
    _I,
)
_PLAIN_FRAGMENT = re.compile(rf"(?:.*/)?[^/]*(?:\.d|fragments|upcoming_changes)/({NUMBER})(?:[-_.][a-z][^/]*)", _I)


class _Run(NamedTuple):
    """References that stand in one list, and so share what is said of them."""

    items: list[Spelt]
    before: str
    after: str

    @property
    def refs(self) -> list[Ref]:
        return [item.ref for item in self.items]

    @property
    def keyword(self) -> bool | None:
        """Whether it is said to be closed. None where there is no keyword."""
        if not (match := _KEYWORD.search(self.before)):
            return None
        lead = self.before[: match.start()]
        earlier = (match["noun"] and _EARLIER_FIX.search(lead)) or (match["for"] and re.search(r"\bthe \w+ \Z", lead))
        return not (earlier or _NEGATION.search(lead))

    @property
    def only_mentioned(self) -> bool:
        return self.keyword is False or _MENTION.search(self.before) is not None


class References:
    def __init__(self, spelling: Spelling) -> None:
        self._spelling = spelling

    def closed(self, text: str) -> list[Ref]:
        """Those after a closing keyword, and those of a trailer such as "Issue: #12"."""
        return [ref for run in self._runs(text) if run.keyword or _is_trailer(run) for ref in run.refs]

    def in_subject(self, subject: str) -> list[Ref]:
        """Those that a subject or a title is filed under. Each may be an issue or a pull request."""
        subject = re.sub(r'\b(?:Revert|Reapply) ".*"', "Revert it", subject)
        return [ref for run in self._runs(subject) if not run.only_mentioned and _files_it(run) for ref in run.refs]

    def in_changelog(self, text: str, number: str | None = None) -> list[Ref]:
        """Where one entry cites the change's own pull request, those that cite only others were merely touched."""
        if sum(bool(line.strip()) for line in text.splitlines()) > _LONGEST_ENTRY:
            return []
        entries = [
            [item for run in self._runs(entry) if not run.only_mentioned for item in run.items]
            for entry in _BULLET.split(text)
        ]
        if own := [entry for entry in entries if any(item.pull and item.ref.key == number for item in entry)]:
            entries = own + [entry for entry in entries if not any(item.pull for item in entry)]
        return [item.ref for entry in entries for item in entry if not item.pull]

    def in_fragment_name(self, path: str) -> list[Ref]:
        match = _FRAGMENT.fullmatch(path.rpartition("/")[2]) or _PLAIN_FRAGMENT.fullmatch(path)
        if not match:
            return []
        name = next(filter(None, match.groups()))
        ref = Ref(key=name) if name.isdigit() else self._spelling.key(name)
        return [ref] if ref else []

    def in_branch_name(self, branch: str) -> list[Ref]:
        if re.match(r"(?:revert|dependabot|renovate|releases?)\b", branch):
            return []
        keys = map(self._spelling.key, re.findall(rf"(?<![^\W_])(?=({KEY})(?![^\W_]))", branch, _I))
        return [*filter(None, keys), *(Ref(key=number) for number in _BRANCH.findall(branch))]

    def _runs(self, text: str) -> Iterator[_Run]:
        text = own_words(text)
        runs: list[list[Spelt]] = []
        for item in self._spelling.find(text):
            gap = text[runs[-1][-1].end : item.start] if runs else None
            if gap is not None and _continues(gap, text[max(0, runs[-1][0].start - _CONTEXT) : runs[-1][0].start]):
                runs[-1].append(item)
            else:
                runs.append([item])
        for items in runs:
            start, end = items[0].start, items[-1].end
            yield _Run(items, text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT])


def calls_it_a_pull_request(message: str, number: str) -> bool:
    """GitLab and Bitbucket count those apart from issues, so an issue of that number is another thing."""
    return re.search(rf"(?:!|\b(?:pull request|PR) #?){re.escape(number)}\b", message) is not None


def _continues(gap: str, lead: str) -> bool:
    """A bracket starts a new remark, and a bullet continues only a list that began with one."""
    if len(gap) > _CONTEXT or "(" in gap:
        return False
    if _WRAPPED.fullmatch(gap):
        return True
    return bool(_BETWEEN.fullmatch(gap)) and ("\n" not in gap or bool(re.search(r"\n[ \t]*[-*] \Z", lead)))


def _is_trailer(run: _Run) -> bool:
    keyed = all("-" in ref.key for ref in run.refs)
    labelled = _TRAILER.search(run.before) or (keyed and _KEY_LINE.search(run.before))
    return bool(labelled and _LINE_END.match(run.after))


def _files_it(run: _Run) -> bool:
    bracketed = run.before.endswith(("(", "[")) and run.after.startswith((")", "]"))
    if bracketed or run.items[0].worded or _LEADING.fullmatch(run.before):
        return True
    # After a single word it is that word's object, as in "Tidy #12".
    at_end = re.fullmatch(r"[ .]*(?:\(#\d+\))?", run.after)
    return bool(at_end) and len(run.before.split()) > 1 and not _PREPOSITION.search(run.before)
