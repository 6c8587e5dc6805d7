"""Finds the issues that a text is about, such as "Fixes #12", a URL or a Jira key, and ignores passing mentions."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from freshbench.model.tracker import IssueRef

# Nine digits fit a forge's integers. With a leading zero or a decimal part it is a colour or a version.
NUMBER = r"[1-9][0-9]{0,8}(?![^\W_]|\.\d)"
KEY = r"[a-z][a-z0-9_]{0,29}-[0-9]{1,9}"
_PATH = r"[\w.-]{1,100}(?:/[\w.-]{1,100}){1,8}?"
_ADDRESS = (
    rf"https?://[^\s/]{{1,200}}/(?:(?:api/v3/)?repos/)?(?P<place>{_PATH})(?:/-)?"
    rf"/(?P<folder>issues|work_items|pulls?|merge_requests)/(?P<last>{NUMBER})"
)
_PULL = r"(?:pr|pull[ -]request|pull)"
_MENTION_FORMS = re.compile(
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

_I = re.IGNORECASE
# A changelog entry with more lines is a release's notes or a reformatting, and describes other changes.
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
_SEE_ALSO = re.compile(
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


class Mention(NamedTuple):
    """One reference to an issue or a pull request, and its position in the text."""

    ref: IssueRef
    start: int
    end: int
    pull: bool = False
    """Whether the text calls it a pull request."""
    called_issue: bool = False
    """Whether the text calls it an issue."""


class _MentionList(NamedTuple):
    """References that stand in one list, such as "#1, #2 and #3", with the text before and after it."""

    items: list[Mention]
    before: str
    after: str

    @property
    def is_closed(self) -> bool | None:
        """Whether the text says that it closes them. None if there is no closing keyword."""
        match = _KEYWORD.search(self.before)
        if not match:
            return None
        lead = self.before[: match.start()]
        earlier = (match["noun"] and _EARLIER_FIX.search(lead)) or (match["for"] and re.search(r"\bthe \w+ \Z", lead))
        return not (earlier or _NEGATION.search(lead))

    @property
    def is_passing_mention(self) -> bool:
        return self.is_closed is False or _SEE_ALSO.search(self.before) is not None

    @property
    def is_trailer(self) -> bool:
        keyed = all("-" in item.ref.key for item in self.items)
        labelled = _TRAILER.search(self.before) or (keyed and _KEY_LINE.search(self.before))
        return bool(labelled and _LINE_END.match(self.after))

    @property
    def is_filed_under(self) -> bool:
        bracketed = self.before.endswith(("(", "[")) and self.after.startswith((")", "]"))
        if bracketed or self.items[0].called_issue or _LEADING.fullmatch(self.before):
            return True
        # After a single word it is that word's object, as in "Tidy #12".
        at_end = re.fullmatch(r"[ .]*(?:\(#\d+\))?", self.after)
        return bool(at_end) and len(self.before.split()) > 1 and not _PREPOSITION.search(self.before)


class IssueUrl(NamedTuple):
    ref: IssueRef
    pull: bool


def parse_issue_url(url: str) -> IssueUrl | None:
    match = re.match(_ADDRESS, url.strip(), re.IGNORECASE | re.ASCII)
    if not match:
        return None
    folder = match["folder"].lower()
    # GitLab counts merge requests apart from issues, so they need keys of their own.
    key = f"!{match['last']}" if folder == "merge_requests" else match["last"]
    return IssueUrl(IssueRef(repo=match["place"].lower(), key=key), folder not in ("issues", "work_items"))


def _without_quotations(text: str) -> str:
    """The text without comments, quotations and blocks of code, and with each link as one word."""

    def word(link: re.Match[str]) -> str:
        target = link["target"] or link["rst_target"]
        return target if parse_issue_url(target) else link["label"] or link["rst_label"] or ""

    said = _UNSAID.sub("\n", "\n".join(text.splitlines()))
    return _GLUED_KEYWORD.sub(r"\1 ", _LINK.sub(word, said))


class ReferenceParser:
    """`names` are the mined repository's names, and `keys` are the keys, such as PROJ-12, that its sources hold."""

    def __init__(self, names: Collection[str], keys: Collection[str] = ()) -> None:
        self._names = [name.lower() for name in names]
        self._keys = set(keys)
        self._projects = {key.rpartition("-")[0] for key in keys}

    def normal(self, ref: IssueRef) -> IssueRef:
        """The reference in its normal form, which has an empty `repo` for the mined repository."""
        repo = ref.repo.lower()
        # A clone without a remote is known by its folder's name alone.
        own = repo in self._names or (repo.rpartition("/")[2] in self._names and "/" not in "".join(self._names))
        return IssueRef(repo="" if own else repo, key=ref.key)

    def closed(self, text: str) -> list[IssueRef]:
        """The references after a closing keyword, or in a trailer such as "Issue: #12"."""
        lists = (mentions for mentions in self._mention_lists(text) if mentions.is_closed or mentions.is_trailer)
        return [item.ref for mentions in lists for item in mentions.items]

    def in_subject(self, subject: str) -> list[IssueRef]:
        """The references that a subject or a title is filed under. Each may be an issue or a pull request."""
        subject = re.sub(r'\b(?:Revert|Reapply) ".*"', "Revert it", subject)
        lists = (mentions for mentions in self._mention_lists(subject) if not mentions.is_passing_mention)
        return [item.ref for mentions in lists if mentions.is_filed_under for item in mentions.items]

    def in_changelog(self, text: str, number: str | None = None) -> list[IssueRef]:
        """The issues that the text added to a changelog cites.

        If an entry cites the change's own pull request, `number`, then entries that cite only other pull requests
        were merely edited, and do not count.
        """
        if sum(bool(line.strip()) for line in text.splitlines()) > _LONGEST_ENTRY:
            return []
        entries = [self._cited(entry) for entry in _BULLET.split(text)]
        own = [entry for entry in entries if any(item.pull and item.ref.key == number for item in entry)]
        if own:
            entries = own + [entry for entry in entries if not any(item.pull for item in entry)]
        return [item.ref for entry in entries for item in entry if not item.pull]

    def in_fragment_name(self, path: str) -> list[IssueRef]:
        match = _FRAGMENT.fullmatch(path.rpartition("/")[2]) or _PLAIN_FRAGMENT.fullmatch(path)
        if not match:
            return []
        name = next(filter(None, match.groups()))
        ref = IssueRef(key=name) if name.isdigit() else self._key(name)
        return [ref] if ref else []

    def in_branch_name(self, branch: str) -> list[IssueRef]:
        if re.match(r"(?:revert|dependabot|renovate|releases?)\b", branch):
            return []
        keys = map(self._key, re.findall(rf"(?<![^\W_])(?=({KEY})(?![^\W_]))", branch, _I))
        return [*filter(None, keys), *(IssueRef(key=number) for number in _BRANCH.findall(branch))]

    def _cited(self, text: str) -> list[Mention]:
        lists = self._mention_lists(text)
        return [item for mentions in lists if not mentions.is_passing_mention for item in mentions.items]

    def _mention_lists(self, text: str) -> Iterator[_MentionList]:
        text = _without_quotations(text)
        lists: list[list[Mention]] = []
        for item in self._mentions(text):
            gap = text[lists[-1][-1].end : item.start] if lists else None
            if gap is not None and _continues(gap, text[max(0, lists[-1][0].start - _CONTEXT) : lists[-1][0].start]):
                lists[-1].append(item)
            else:
                lists.append([item])
        for items in lists:
            start, end = items[0].start, items[-1].end
            yield _MentionList(items, text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT])

    def _key(self, text: str) -> IssueRef | None:
        """The reference, if the sources hold this key or its project. A key that they lack must show up as unread."""
        held = text.upper() in self._keys or text.rpartition("-")[0] in self._projects
        return IssueRef(key=text.upper()) if held else None

    def _mentions(self, text: str) -> Iterator[Mention]:
        for match in _MENTION_FORMS.finditer(text):
            start, end = match.span()
            found = parse_issue_url(match[0]) if match["place"] else None
            if found:
                yield Mention(self.normal(found.ref), start, end, pull=found.pull)
            elif match["role"]:
                for number in re.findall(rf"\b{NUMBER}", match["listed"]):
                    yield Mention(IssueRef(key=number), start, end, pull=match["role"].lower().endswith(("pr", "pull")))
            elif match["worded"]:
                ref = self._key(match[0]) or IssueRef(key=match["worded"])
                is_pull = ref.key.isdigit() and bool(match["pull"])
                yield Mention(ref, start, end, pull=is_pull, called_issue=not match["pull"])
            elif match["number"]:
                ref = IssueRef(repo=self._repo(match["owner"] or ""), key=match["number"])
                yield Mention(self.normal(ref), start, end)
            elif match["key"] and (keyed := self._key(match["key"])):
                yield Mention(keyed, start, end, called_issue=True)

    def _repo(self, written: str) -> str:
        """One word before the # is the owner on GitHub, and a project of the same group on GitLab."""
        if not written or "/" in written:
            return written
        if any(written.lower() in name.split("/") for name in self._names):
            return ""
        return "/".join([*self._names[0].split("/")[:-1], written])


def calls_it_a_pull_request(message: str, number: str) -> bool:
    """GitLab and Bitbucket number pull requests apart from issues, so the issue of that number is unrelated."""
    return re.search(rf"(?:!|\b(?:pull request|PR) #?){re.escape(number)}\b", message) is not None


def _continues(gap: str, lead: str) -> bool:
    """Whether `gap` joins two references in one list. A bullet continues only a list that began with a bullet."""
    if len(gap) > _CONTEXT or "(" in gap:
        return False
    if _WRAPPED.fullmatch(gap):
        return True
    return bool(_BETWEEN.fullmatch(gap)) and ("\n" not in gap or bool(re.search(r"\n[ \t]*[-*] \Z", lead)))
