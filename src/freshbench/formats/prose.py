"""Removes from a text what would let a solver look the change up, and leaves it readable."""

import re

from freshbench.formats.lookup_keys import CREDIT, HOME, LONGEST_LINE, MENTION, IsData, without_keys

_I = re.IGNORECASE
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
# Each key first becomes this mark, so that the words which only introduced it can go with it.
_GAP = "\0"
_NOUN = r"(?:(?:the )?(?:issues?|prs?|pull requests?|commits?|bugs?|discussions?):? )?"
_ONE = rf"{_NOUN}[\[`]?{_GAP}[\]`]?"
_RUN = re.compile(rf"{_ONE}(?:(?:,|,? and| &|/)?\s?{_ONE})*", _I)
_POINTER = (
    r"(?:(?:this |also |partially )?(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|address(?:es)?|refs?|references?"
    r"|see(?: also)?|c\.?f\.?|relate[sd](?: to)?|follow[- ]?up (?:to|of|on|for)|part of|supersedes|reverts))"
)
_CITATION = rf"(?:{_POINTER}:? ?)?{_GAP}"
_TIDY = [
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


def clean(text: str, is_data: IsData = lambda _: False) -> str:
    lines = [line[:LONGEST_LINE] for line in text.replace(_GAP, "").splitlines()]
    text = HOME.sub(r"\1user", "\n".join(line for line in lines if not _TRAILER.fullmatch(line.strip())))
    text = CREDIT.sub(_GAP, _RST_LINK.sub(_label, _MARKDOWN_LINK.sub(_label, text)))
    text = without_keys(text, is_data, _GAP)
    text = MENTION.sub(lambda found: _GAP if found["name"] and not is_data(found[0]) else found[0], text)
    text = _RUN.sub(_GAP, text)
    for pattern, replacement in _TIDY:
        text = pattern.sub(replacement, text)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def clean_code(code: str, is_data: IsData) -> str:
    """An example must still read as code, so each key leaves a mark, and a reporter's home folder loses its name."""
    code = HOME.sub(r"\1user", "\n".join(line[:LONGEST_LINE] for line in code.split("\n")))
    return without_keys(code, is_data, "[removed]")


def _label(link: re.Match[str]) -> str:
    return _GAP if not link[1] or link[1].isdigit() else link[1]
