"""Takes the form that a text was typed into, its markup and its look-up keys out of it."""

import re
from collections.abc import Collection

from freshbench.formats.lookup_keys import IsData
from freshbench.formats.prose import clean, clean_code
from freshbench.git import Repository
from freshbench.statement.blocks import Block, blocks, joined, split_sections

LONGEST_TEXT = 65_536
"""GitHub's own limit on a body."""
LONGEST_CODE = 120
_I = re.IGNORECASE
_TEMPLATE_FILE = re.compile(
    r"(?:\.git(?:hub|lab|ea)/|docs/)?(?:issue|(?:pull|merge)_request)_templates?(?:\.\w+|/.*)", _I
)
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
# In a report, a test is the way to reproduce it, and an empty box is something that is asked for.
_REPORT = re.compile(_FORM), re.compile(rf"\[x\] .*|\[ \] I\b.*|{_BLANK}", _I | re.DOTALL)
_WORK = (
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
        # Sphinx roles. Those that cite an issue or a person are left for `clean`.
        (r"(?::(?:py:)?|\{(?:py:)?)(?:func|class|meth|attr|mod|exc|data|obj|ref|term|doc)[:}]"
         r"`[~!.]?([^`<]*?)\s*(?:<[^`]*>)?`", r"`\1`"),
        (r"`([\w.]+) <[\w.]+>`(?!_)", r"`\1`"),
        (r"(?::|\{)(pep|rfc)[:}]`(\d+)`", lambda match: f"{match[1].upper()} {match[2]}"),
        (r"(?<!`)``([^`]{1,200})``(?!`)", r"`\1`"),
    )
]  # fmt: skip


def template_lines(repo: Repository, commit: str) -> frozenset[str]:
    """The lines of the repository's own forms for issues and pull requests."""
    oids = [entry.oid for entry in repo.entries(commit) if _TEMPLATE_FILE.fullmatch(entry.path)]
    lines = (line for _, text in repo.blobs(oids) for line in (text or b"").decode(errors="replace").splitlines())
    return frozenset(_plain(line) for line in lines if len(line.split()) >= 4)


def tidy(text: str, is_data: IsData, template: Collection[str] | None = None, *, is_report: bool = False) -> str:
    """`is_data` tells a value that only looks like a key. A `template` says that the text was typed into a form."""
    text = text[:LONGEST_TEXT]
    if template is not None:
        text = _FENCE_OR_COMMENT.sub(lambda match: match["code"] or "", text)
    sections, ticks = _REPORT if is_report else _WORK
    parts = blocks(text) if template is None else split_sections(blocks(text), sections, brief=True)[0]
    kept = (block for block in parts if block.kind != "prose" or not ticks.fullmatch(block.text))
    return joined(_tidy(block, is_data, template or ()) for block in kept)


def _tidy(block: Block, is_data: IsData, template: Collection[str]) -> Block:
    lines = block.text.split("\n")
    if block.kind == "code":
        if len(lines) > LONGEST_CODE:  # a log, whose end matters as much as its start
            lines[LONGEST_CODE // 2 : -LONGEST_CODE // 2] = ["    ..."]
        return block._replace(text=clean_code("\n".join(lines), is_data))
    if block.kind == "prose":
        lines = [line for line in lines if _plain(line) not in template]
    text = _GREETING.sub("", "\n".join(lines))
    for pattern, replacement in _MARKUP:
        text = pattern.sub(replacement, text)
    return block._replace(text=_ASIDE.sub("", clean(text, is_data)))


def _plain(line: str) -> str:
    return " ".join(line.strip(" \t-*>").split())
