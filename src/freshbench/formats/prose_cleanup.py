"""Removes templates, markup and references from the text of an issue, pull request or commit.

A reference is whatever would let a solver look the change up: a link, an issue number, a hash or a person.
"""

import re
from collections.abc import Callable, Collection

from freshbench.formats.markdown import MarkdownBlock, join_blocks, parse_blocks, split_sections

IsTestData = Callable[[str], bool]
"""Tells whether text that looks like a reference is a value that the hidden tests use."""
REMOVED = "[removed]"
"""It stands where a reference could not be left out without breaking the sentence or the code."""
# No sentence is this long, and the patterns here are not linear in the length of a line.
_LONGEST_LINE = 2000

_I = re.IGNORECASE
# Reserved names locate nothing, and a statement about URLs or addresses needs its examples.
_EXAMPLE = r"(?!(?:[\w-]+\.)*(?:example\.(?:com|org|net)|localhost)(?![\w-]|\.\w))"
_SITE = rf"(?<![\w./@-]){_EXAMPLE}(?:[a-z][\w-]*\.)+(?:com|org|net|io|dev|edu|gov|app|co|eu|de|uk)/"
# Names of standards, which look like Jira keys.
_STANDARDS = (
    "AES|AGPL|ANSI|ARM|ASCII|BASE|BCP|BIG|BSD|CC|CESU|COVID|CP|CRC|CWE|DIN|EAN|ECMA|EPSG|FIPS|GB|GMT|GPL|GPT|HTML|HTTP|IBM"
    "|IEC|IEEE|INT|ISBN|ISO|JIS|JSR|KOI8|LATIN|LEN|LGPL|MAX|MD|MPL|NIST|OSC|PEP|PKCS|POSIX|RFC|RIPEMD|RS|RSA|SHA|SHA2|SHA3"
    "|SHAKE|SQL|SSL|TIS|TLS|TR|UAX|UCS|UTC|UTF|UTS|UUID|WGS|WINDOWS|X86|YYYY"
)
_REFERENCE = re.compile(
    "|".join(
        [
            rf"<?(?:\bhttps?://{_EXAMPLE}|\bwww\.{_EXAMPLE}|{_SITE})[^\s<>\"'`]*[^\s<>.,;:)\]'\"`]>?",
            rf"<?(?<![\w.+-])[\w.+\[\]-]+@{_EXAMPLE}[\w-]+(?:\.[\w-]+)+>?",
            r"(?::(?:issue|pr|pull|gh\w*|bug|commit|user|cve):|\{(?:issue|pr|pull|gh\w*|commit|user)\})`[^`]*`",
            # In quotes, six digits are a colour.
            r"(?:(?<![\w./-])[\w.-]+/[\w.-]+|\b[a-z]{2,}|(?<![\w&]))#(?!(?<=[`'\"]#)\d{6}[`'\"])\d+\b|(?<![\w!])!\d+\b",
            r"\b(?:gh|bpo|issue|pr|sc)-\d+\b|\bbugs?:? ?\d{2,}\b",
            r"\b(?:issues?|prs?|pull requests?|tickets?)(?: no\.?| number| id|:)? ?\d+\b",
            r"(?:(?<=\bthanks )|(?<=\bthanks, )|(?<=\bthanks to )|(?<=\bby )|(?<=\bper )|(?<=\bcc ))"
            r"@[\w-]+(?![\w.(]\w)",
            r"\bGHSA(?:-\w{4}){3}\b|\bCVE-\d{4}-\d+\b",
            rf"(?-i:(?<![\w-])(?!(?:{_STANDARDS})-)[A-Z][A-Z]+\d?-[1-9]\d*\b(?![-.]\w))",
            r"(?<![\w#.\\-])(?!ed25519\b|\d{1,2}e\d+\b)(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}\b(?!-\w)",
        ]
    ),
    _I,
)
# This is not applied to code, where a decorator or a CSS rule looks like a mention.
_MENTION = re.compile(
    r"`[^`\n]*`|(?P<name>(?<![\w@`'\"])@(?!(?:property|\w+method|dataclass|overload|contextmanager|wraps|cached?)\b)"
    r"[A-Za-z][A-Za-z0-9-]*(?![\w(-]|\.\w| (?:decorat|rule|annotation|directive|operator|tag|syntax)))"
)
_NAME = r"[^\W\d_a-z][\w'-]*"
_CREDITED = r"(?i:(?:reported|found|noticed|contributed|patch|fixed|suggested)\s+by|thanks(?:\s+to|,)?)"
_CREDIT = re.compile(
    rf"(?:(?<=[(,;])|(?<=[(,;.\0]\s)|(?<=^)){_CREDITED}\s+(?:{_NAME}(?:\s+{_NAME}){{0,3}}|[\w-]+)(?=[.,;)!]|$)"
    rf"|\b{_CREDITED}\s+{_NAME}(?:\s+{_NAME}){{1,3}}"
    r"|^(?i:(?:best |kind )?regards|cheers|thanks|thank you|sincerely),\n.{1,40}\Z"
    r"|\b(?:issue|pr) ?\d+\s+by\s+[\w-]+",
    re.MULTILINE,
)
_HOME = re.compile(r"(/home/|/Users/|\\Users\\+)[^/\\\s]+")
_FORGE = re.compile(r"/(?:issues?|pull|merge_requests|commit|browse)/|^(?:gh|bpo|issue|pr|cve|ghsa)", _I)
_HOST = re.compile(r"(?<=://)[^/?#:]+|(?<=@)[\w.-]+\Z")

_LONGEST_TEXT = 65_536
"""GitHub's own limit on a body."""
_MOST_CODE_LINES = 120

_FENCE_OR_COMMENT = re.compile(
    r"(?P<code>^[ \t]*```.*?^[ \t]*```|`[^`\n]*`)|<!--(?:(?!<!--).)*?-->", re.DOTALL | re.MULTILINE
)
_FORM = (
    r"(?:\w+ ){0,3}check ?list|(?:initial |pre ?flight )?checks|prerequisites|terms|code of conduct|(?:ai|llm) \w+.*"
    r"|type of (?:change|pr)s?|(?:related|linked) (?:issues?|prs?)(?: number)?|references|screenshots?.*|summary by .*"
    r"|(?:your )?environment|platform|(?:system|version) info\w*|(?:are you|would you be) willing .*"
    r"|is there an existing .*|(?:notes? (?:for|to) )?reviewers?"
)
_BLANK = r"[_*]*(?:no response|n/a|tbd)[_*.]*"
# The section titles and the checkbox lines to remove from each kind of form.
# An issue keeps its tests, which reproduce the bug, and its empty checkboxes, which are requests.
_ISSUE_FORM = re.compile(_FORM), re.compile(rf"\[x\] .*|\[ \] I\b.*|{_BLANK}", _I | re.DOTALL)
_PULL_REQUEST_FORM = (
    re.compile(
        rf"{_FORM}|test(?:s|ing)?(?: plan| done| added| results)?|how (?:has|was) (?:this|it) .*tested"
        r"|verification|validation"
    ),
    re.compile(rf"\[[ x]\] .*|{_BLANK}", _I | re.DOTALL),
)
_GREETING = re.compile(r"\A(?:hi|hello|hey)(?: there| all| team| everyone)?[,!.]\s*", _I)
# "(see the note in [removed])", "Per [removed]'s review: "
_ASIDE = re.compile(r"(?:\s|^)\([^()]{0,80}\[removed\][^()]{0,80}\)|^(?:per|as|following) [^:.]{0,60}\[removed\]: ", _I)
_HTML = re.compile(
    r"<summary>[^<]*</summary>|(?<!`)</?(?:details|sub|sup)>|<(?:img|video) [^>]*>|!\[[^\]\n]*\]\([^)\n]*\)", _I
)
_ROLES = "func|class|meth|attr|mod|exc|data|obj|ref|term|doc|const|any|envvar|option|samp|command|program|code"
_CROSS_REFERENCES = [
    (re.compile(pattern, _I), replacement)
    for pattern, replacement in (
        # Sphinx roles. Those that cite an issue or a person are left for `strip_references`.
        (rf"[:{{](?:external[\w+]*:)?(?:py:|std:)?(?:{_ROLES})[:}}]`[~!.]?([^`<]*?)\s*(?:<[^`]*>)?`", r"`\1`"),
        (r"`([\w.]+) <[\w.]+>`(?!_)", r"`\1`"),
        (r"\[(`[^`\n]+`)\]\[[\w.]*\]", r"\1"),
        (r"(?::|\{)(pep|rfc)[:}]`(\d+)`", lambda match: f"{match[1].upper()} {match[2]}"),
        (r"(?<!`)``([^`]{1,200})``(?!`)", r"`\1`"),
    )
]  # fmt: skip
_TRAILER = re.compile(
    r"(?:[\w-]+-(?:by|with|to|on|id|session)|cc|authors?|credits?|reporter|thanks"
    r"|bug-url|pr-url|reviewers?|differential revision):\s.*"
    r"|\(?cherry[- ]picked from .*|see merge request .*|\W*generated (?:with|by) \[.*"
    r"|\[[^\]]+\]:\s+\S+|\.\. _.*:.*|#?\s*conflicts:|#\t.*|[-=~^*_+]{3,}"
    r"|for more information, see \S+",
    _I,
)
_MARKDOWN_LINK = re.compile(r"!?\[([^\[\]\n]*)\]\([^()\s]*[/#][^()\s]*\)")
_RST_LINK = re.compile(r"`([^`<>\n]*?)\s*<https?://[^<>\s]*>`__?")
# Each reference first becomes this mark, so that the words that only introduced it can be removed with it.
_GAP = "\0"
_NOUN = r"(?:(?:the )?(?:issues?|prs?|pull requests?|commits?|bugs?|discussions?):? )?"
_ONE_GAP = rf"{_NOUN}[\[`]?{_GAP}[\]`]?"
_RUN_OF_GAPS = re.compile(rf"{_ONE_GAP}(?:(?:,|,? and| &|/)?\s?{_ONE_GAP})*", _I)
_POINTER = (
    r"(?:(?:this |also |partially )?(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|address(?:es)?|refs?|references?"
    r"|see(?: also)?|c\.?f\.?|relate[sd](?: to)?|follow[- ]?up (?:to|of|on|for)|part of|supersedes|reverts))"
)
_CITATION = rf"(?:{_POINTER}:? ?)?{_GAP}"
_GAP_REPAIRS = [
    (re.compile(pattern, _I | re.MULTILINE), replacement)
    for pattern, replacement in (
        # "Fix a hang (closes #1)"
        (rf"\s*[(\[](?:{_CITATION}[,;]?\s*)+[)\]]", ""),
        # "(CWE-94, #1)"
        (rf"(?:[,;]\s*{_CITATION})+(?=\))", ""),
        # "Fix #1: Stop a hang"
        (rf"^([ \t]*(?:[-*] )?){_CITATION}(?::| -) +", r"\1"),
        # "Stop a hang. Fixes #1, closes #2."
        (rf"(?:^[ \t]*(?:[-*] )?|(?<=[.!?]) +)(?:{_CITATION}[,;]? ?)+(?:\.|$)", ""),
        # "Stop a hang, fixes #1."
        (rf"[,;]?\s(?:and )?{_POINTER}:?\s?{_GAP}(?=[.,;)]|$)", ""),
        # "It broke in #1." would not be a sentence without its last word.
        (rf"\b(in|by|from|since|of|after|with|to|as|than|at|on|for|per|using|like)(\s){_GAP}", rf"\1\2{REMOVED}"),
        (rf"[ \t]?{_GAP}", ""),
        (r"(?<![ \t])[ \t]+$", ""),
        (r"^[-*.,:;]$", ""),
    )
]


def data_used_by(test_patch: str) -> IsTestData:
    """A colour, an address or a digest that the tests use as a value is not a reference."""

    def is_data(text: str) -> bool:
        if text.startswith("@"):
            return re.search(rf"^[^#\n]*\b{re.escape(text[1:])}\b", test_patch, re.MULTILINE) is not None
        return is_no_forge_reference(text) and any(f"{quote}{text}{quote}" in test_patch for quote in "'\"")

    return is_data


def is_no_forge_reference(text: str) -> bool:
    return not _FORGE.search(text)


def find_references(text: str, is_data: IsTestData) -> list[str]:
    lines = (line[start : start + _LONGEST_LINE] for line in text.splitlines() for start in range(0, len(line), 1500))
    return list(dict.fromkeys(found for line in lines for found in _REFERENCE.findall(line) if not is_data(found)))


def _replace_references(text: str, is_data: IsTestData, mark: str) -> str:
    """Puts `mark` in place of each reference. A URL that an example passes as a string moves to example.com."""

    def replacement(found: re.Match[str]) -> str:
        if is_data(found[0]):
            return found[0]
        is_argument = re.search(r"[(=,\[] ?[bfr]?['\"]\Z", text[max(0, found.start() - 4) : found.start()])
        if is_argument and not (_FORGE.search(found[0]) or "git" in found[0]) and _HOST.search(found[0]):
            moved = _HOST.sub("example.com", found[0], count=1)
            return mark if _REFERENCE.search(moved) else moved
        return mark

    return _REFERENCE.sub(replacement, text)


def template_lines_of(template: str) -> set[str]:
    """The lines of an issue or pull request template, in the form that `tidy` expects."""
    return {_without_bullet(line) for line in template.splitlines() if len(line.split()) >= 4}


def tidy(text: str, is_data: IsTestData, template: Collection[str] | None = None, *, is_issue: bool = False) -> str:
    """Pass a `template`, even an empty one, for text that may have been typed into a form."""
    text = text[:_LONGEST_TEXT]
    if template is not None:
        text = _FENCE_OR_COMMENT.sub(lambda match: match["code"] or "", text)
    sections, checkboxes = _ISSUE_FORM if is_issue else _PULL_REQUEST_FORM
    parts = parse_blocks(text) if template is None else split_sections(parse_blocks(text), sections, brief=True)[0]
    kept = (block for block in parts if block.kind != "prose" or not checkboxes.fullmatch(block.text))
    return join_blocks(_tidy_block(block, is_data, template or ()) for block in kept)


def _tidy_block(block: MarkdownBlock, is_data: IsTestData, template: Collection[str]) -> MarkdownBlock:
    lines = block.text.split("\n")
    if block.kind == "code":
        if len(lines) > _MOST_CODE_LINES:  # In a log, the end matters as much as the start.
            lines[_MOST_CODE_LINES // 2 : -_MOST_CODE_LINES // 2] = ["    ..."]
        code = _HOME.sub(r"\1user", "\n".join(line[:_LONGEST_LINE] for line in lines))
        # An example must still read as code, so each reference leaves a mark.
        return block._replace(text=_replace_references(code, is_data, REMOVED))
    if block.kind == "prose":
        lines = [line for line in lines if _without_bullet(line) not in template]
    text = without_cross_references(_HTML.sub("", _GREETING.sub("", "\n".join(lines))))
    return block._replace(text=_ASIDE.sub("", strip_references(text, is_data)))


def without_cross_references(text: str) -> str:
    """Writes the roles of Sphinx, MyST and mkdocstrings, and literals in double backticks, as inline code."""
    for pattern, replacement in _CROSS_REFERENCES:
        text = pattern.sub(replacement, text)
    return text


def _without_bullet(line: str) -> str:
    return " ".join(line.strip(" \t-*>").split())


def strip_references(text: str, is_data: IsTestData = lambda _: False) -> str:
    """Removes the references from prose, and repairs the sentences around them."""
    lines = [line[:_LONGEST_LINE] for line in text.replace(_GAP, "").splitlines()]
    text = _HOME.sub(r"\1user", "\n".join(line for line in lines if not _TRAILER.fullmatch(line.strip())))
    text = _CREDIT.sub(_GAP, _RST_LINK.sub(_label, _MARKDOWN_LINK.sub(_label, text)))
    text = _replace_references(text, is_data, _GAP)
    text = _MENTION.sub(lambda found: _GAP if found["name"] and not is_data(found[0]) else found[0], text)
    text = _RUN_OF_GAPS.sub(_GAP, text)
    for pattern, replacement in _GAP_REPAIRS:
        text = pattern.sub(replacement, text)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _label(link: re.Match[str]) -> str:
    return _GAP if not link[1] or link[1].isdigit() else link[1]
