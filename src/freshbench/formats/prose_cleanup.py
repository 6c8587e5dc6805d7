"""Removes templates, markup and identifying references from the text of an issue, pull request or commit."""

import re
from collections.abc import Collection

from freshbench.formats.markdown import MarkdownBlock, join_blocks, parse_blocks, split_sections
from freshbench.formats.references import CREDIT, HOME, LONGEST_LINE, MENTION, IsTestData, replace_references

_LONGEST_TEXT = 65_536
"""GitHub's own limit on a body."""
_MOST_CODE_LINES = 120

_I = re.IGNORECASE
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
_MARKUP = [
    (re.compile(pattern, _I), replacement)
    for pattern, replacement in (
        (r"<summary>[^<]*</summary>|(?<!`)</?(?:details|sub|sup)>|<(?:img|video) [^>]*>|!\[[^\]\n]*\]\([^)\n]*\)", ""),
        # Sphinx roles. Those that cite an issue or a person are left for `strip_references`.
        (r"(?::(?:py:)?|\{(?:py:)?)(?:func|class|meth|attr|mod|exc|data|obj|ref|term|doc)[:}]"
         r"`[~!.]?([^`<]*?)\s*(?:<[^`]*>)?`", r"`\1`"),
        (r"`([\w.]+) <[\w.]+>`(?!_)", r"`\1`"),
        (r"(?::|\{)(pep|rfc)[:}]`(\d+)`", lambda match: f"{match[1].upper()} {match[2]}"),
        (r"(?<!`)``([^`]{1,200})``(?!`)", r"`\1`"),
    )
]  # fmt: skip
_TRAILER = re.compile(
    r"(?:[\w-]+-(?:by|with|to|on|id|session)|cc|authors?|credits?|reporter|thanks"
    r"|bug-url|pr-url|reviewers?|differential revision):\s.*"
    r"|\(?cherry[- ]picked from .*|see merge request .*|\W*generated (?:with|by) \[.*"
    r"|\[[^\]]+\]:\s+\S+|\.\. _.*:.*|#?\s*conflicts:|#\t.*|[-=~^*_]{3,}"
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
        (rf"[,;]? (?:and )?{_POINTER}:? ?{_GAP}(?=[.,;)]|$)", ""),
        # "It broke in #1." would not be a sentence without its last word.
        (rf"\b(in|by|from|since|of|after|with|to|as|than|at|on|for|per|using|like)(\s){_GAP}", r"\1\2[removed]"),
        (rf"[ \t]?{_GAP}", ""),
        (r"(?<![ \t])[ \t]+$", ""),
        (r"^[-*.,:;]$", ""),
    )
]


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
        return block._replace(text=_strip_references_from_code("\n".join(lines), is_data))
    if block.kind == "prose":
        lines = [line for line in lines if _without_bullet(line) not in template]
    text = _GREETING.sub("", "\n".join(lines))
    for pattern, replacement in _MARKUP:
        text = pattern.sub(replacement, text)
    return block._replace(text=_ASIDE.sub("", strip_references(text, is_data)))


def _without_bullet(line: str) -> str:
    return " ".join(line.strip(" \t-*>").split())


def strip_references(text: str, is_data: IsTestData = lambda _: False) -> str:
    """Removes the references from prose, and repairs the sentences around them."""
    lines = [line[:LONGEST_LINE] for line in text.replace(_GAP, "").splitlines()]
    text = HOME.sub(r"\1user", "\n".join(line for line in lines if not _TRAILER.fullmatch(line.strip())))
    text = CREDIT.sub(_GAP, _RST_LINK.sub(_label, _MARKDOWN_LINK.sub(_label, text)))
    text = replace_references(text, is_data, _GAP)
    text = MENTION.sub(lambda found: _GAP if found["name"] and not is_data(found[0]) else found[0], text)
    text = _RUN_OF_GAPS.sub(_GAP, text)
    for pattern, replacement in _GAP_REPAIRS:
        text = pattern.sub(replacement, text)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _strip_references_from_code(code: str, is_data: IsTestData) -> str:
    """An example must still read as code, so each reference leaves a mark. Home folders lose the user's name."""
    code = HOME.sub(r"\1user", "\n".join(line[:LONGEST_LINE] for line in code.split("\n")))
    return replace_references(code, is_data, "[removed]")


def _label(link: re.Match[str]) -> str:
    return _GAP if not link[1] or link[1].isdigit() else link[1]
