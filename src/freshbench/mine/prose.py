"""Removes from a text what would let a solver look the change up, and leaves it readable."""

import re
from collections.abc import Callable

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
            r"(?:(?<=\bthanks )|(?<=\bthanks, )|(?<=\bthanks to )|(?<=\bby )|(?<=\bper )|(?<=\bcc ))"
            r"@[\w-]+(?![\w.(]\w)",
            r"\bGHSA(?:-\w{4}){3}\b|\bCVE-\d{4}-\d+\b",
            r"(?<![\w#.\\-])(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}\b(?!-\w)",
        ]
    ),
    _I,
)
_FORGE = re.compile(r"/(?:issues?|pull|merge_requests|commit|browse)/|^(?:gh|bpo|issue|pr|cve|ghsa)", _I)
_HOME = re.compile(r"(/home/|/Users/|\\Users\\+)[^/\\\s]+")
# A contributor's name finds the change as well as its number does.
_CREDIT = re.compile(
    r"(?:(?<=[(,;])|(?<=[(,;.\0]\s)|(?<=^))(?:(?i:(?:reported|found|contributed|patch|fixed|suggested)\s+by|thanks\s+to)"
    r"\s+(?:[A-Z][\w'-]*(?:\s+[A-Z][\w'-]*){0,3}|[\w-]+)(?=[.,;)!]|$))"
    r"|\b(?:issue|pr) ?\d+\s+by\s+[\w-]+",
    re.MULTILINE,
)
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
# No sentence is this long, and the patterns above are not linear in the length of a line.
_LONGEST_LINE = 2000


def data_of(test_patch: str) -> Callable[[str], bool]:
    """Tells a colour, an address or a digest that the tests use as a value from a key that looks the same."""

    def is_data(text: str) -> bool:
        return not _FORGE.search(text) and any(f"{quote}{text}{quote}" in test_patch for quote in "'\"")

    return is_data


def keys_in(text: str, is_data: Callable[[str], bool]) -> list[str]:
    lines = (line[start : start + _LONGEST_LINE] for line in text.splitlines() for start in range(0, len(line), 1500))
    return list(dict.fromkeys(key for line in lines for key in _KEY.findall(line) if not is_data(key)))


def clean(text: str, is_data: Callable[[str], bool] = lambda _: False) -> str:
    lines = [line[:_LONGEST_LINE] for line in text.replace(_GAP, "").splitlines()]
    text = "\n".join(line for line in lines if not _TRAILER.fullmatch(line.strip()))
    text = _CREDIT.sub(_GAP, _RST_LINK.sub(_label, _MARKDOWN_LINK.sub(_label, text)))
    text = _RUN.sub(_GAP, _KEY.sub(lambda key: key[0] if is_data(key[0]) else _GAP, text))
    for pattern, replacement in _TIDY:
        text = pattern.sub(replacement, text)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def clean_code(code: str, is_data: Callable[[str], bool]) -> str:
    """An example must still read as code, so each key leaves a mark, and a reporter's home folder loses its name."""
    code = _HOME.sub(r"\1user", "\n".join(line[:_LONGEST_LINE] for line in code.split("\n")))
    return _KEY.sub(lambda key: key[0] if is_data(key[0]) else "[removed]", code)


def _label(link: re.Match[str]) -> str:
    return _GAP if not link[1] or link[1].isdigit() else link[1]
