"""Removes from a text what would let a solver look the change up, and leaves it readable."""

import re

_I = re.IGNORECASE
_TRAILER = re.compile(
    r"(?:[\w-]+-(?:by|with|to|on|id|session)|cc|bug-url|pr-url|reviewers?|differential revision):\s.*"
    r"|\(?cherry[- ]picked from .*|see merge request .*|\W*generated (?:with|by) \[.*"
    r"|\[[^\]]+\]:\s+\S+|\.\. _.*:.*|#?\s*conflicts:|#\t.*|[-=~^*_]{3,}"
    r"|for more information, see \S+",
    _I,
)
_MARKDOWN_LINK = re.compile(r"!?\[([^\[\]\n]*)\]\([^()\s]*[/#][^()\s]*\)")
_RST_LINK = re.compile(r"`([^`<>\n]*?)\s*<https?://[^<>\s]*>`__?")
# Reserved names locate nothing, and a statement about URLs or addresses needs its examples.
_EXAMPLE = r"(?!(?:[\w-]+\.)*(?:example\.(?:com|org|net)|localhost)(?![\w-]|\.\w))"
_KEY = re.compile(
    "|".join(
        [
            rf"<?\b(?:https?://{_EXAMPLE}|www\.{_EXAMPLE}|(?:github|gitlab)\.com/)[^\s<>]*[^\s<>.,;:)\]'\"`]>?",
            rf"<?(?<![\w.+-])[\w.+\[\]-]+@{_EXAMPLE}[\w-]+(?:\.[\w-]+)+>?",
            r"(?::(?:issue|pr|pull|gh\w*|bug|commit|user|cve):|\{(?:issue|pr|pull|gh\w*|commit|user)\})`[^`]*`",
            r"(?:(?<![\w./-])[\w.-]+/[\w.-]+|\b(?:issue|pr|gh)|(?<![\w&]))#\d+\b|(?<![\w!])!\d+\b",
            r"\b(?:gh|bpo|issue|pr)-\d+\b|\b(?:issues?|prs?|pull requests?|ticket) ?\d+\b",
            r"(?:(?<=\bthanks )|(?<=\bthanks, )|(?<=\bthanks to )|(?<=\breported by ))@[\w-]+",
            r"\bGHSA(?:-\w{4}){3}\b|\bCVE-\d{4}-\d+\b",
            r"(?<![\w#.\\-])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}\b(?!-\w)",
        ]
    ),
    _I,
)
# Each key first becomes this mark, so that the words which only introduced it can go with it.
_GAP = "\0"
_NOUN = r"(?:(?:the )?(?:issues?|prs?|pull requests?|commits?|bugs?|discussions?):? )?"
_ONE = rf"{_NOUN}[\[`]?{_GAP}[\]`]?"
_RUN = re.compile(rf"{_ONE}(?:(?:,|,? and| &|/)?\s?{_ONE})*", _I)
_POINTER = (
    r"(?:(?:this |also |partially )?(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|address(?:es)?|refs?|references?"
    r"|see(?: also)?|cf\.?|relate[sd](?: to)?|follow[- ]?up (?:to|of|on|for)|part of|supersedes|reverts))"
)
_CITATION = rf"(?:{_POINTER}:? ?)?{_GAP}"
_TIDY = [
    (re.compile(pattern, _I | re.MULTILINE), replacement)
    for pattern, replacement in (
        # "Fix a hang (closes #1)"
        (rf"[ \t]?[(\[](?:{_CITATION}[,;]? ?)+[)\]]", ""),
        # "Fix #1: Stop a hang"
        (rf"^([ \t]*(?:[-*] )?){_CITATION}(?::| -) +", r"\1"),
        # "Stop a hang. Fixes #1, closes #2."
        (rf"(?:^[ \t]*(?:[-*] )?|(?<=[.!?]) +)(?:{_CITATION}[,;]? ?)+(?:\.|$)", ""),
        # "Stop a hang, fixes #1."
        (rf"[,;]? (?:and )?{_POINTER}:? ?{_GAP}(?=[.,;)]|$)", ""),
        # "It broke in #1." would not be a sentence without its last word.
        (rf"\b(in|by|from|since|of|after|with|to|as|than|at|on|per|using|like)(\s){_GAP}", r"\1\2[removed]"),
        (rf"[ \t]?{_GAP}", ""),
        (r"(?<![ \t])[ \t]+$", ""),
        (r"^[-*.,:;]$", ""),
    )
]
# No sentence is this long, and the patterns above are not linear in the length of a line.
_LONGEST_LINE = 2000


def clean(text: str) -> str:
    lines = [line[:_LONGEST_LINE] for line in text.replace(_GAP, "").splitlines()]
    text = "\n".join(line for line in lines if not _TRAILER.fullmatch(line.strip()))
    text = _RST_LINK.sub(_label, _MARKDOWN_LINK.sub(_label, text))
    text = _RUN.sub(_GAP, _KEY.sub(_GAP, text))
    for pattern, replacement in _TIDY:
        text = pattern.sub(replacement, text)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _label(link: re.Match[str]) -> str:
    return _GAP if not link[1] or link[1].isdigit() else link[1]
