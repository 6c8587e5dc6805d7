"""Finds the references that would let a solver look a change up: links, issue numbers, hashes and people."""

import re
from collections.abc import Callable

IsTestData = Callable[[str], bool]
"""Tells whether text that looks like a reference is a value that the hidden tests use."""
# No sentence is this long, and the patterns here are not linear in the length of a line.
LONGEST_LINE = 2000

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
REFERENCE = re.compile(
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
MENTION = re.compile(
    r"`[^`\n]*`|(?P<name>(?<![\w@`'\"])@(?!(?:property|\w+method|dataclass|overload|contextmanager|wraps|cached?)\b)"
    r"[A-Za-z][A-Za-z0-9-]*(?![\w(-]|\.\w| (?:decorat|rule|annotation|directive|operator|tag|syntax)))"
)
_NAME = r"[^\W\d_a-z][\w'-]*"
_CREDITED = r"(?i:(?:reported|found|noticed|contributed|patch|fixed|suggested)\s+by|thanks(?:\s+to|,)?)"
CREDIT = re.compile(
    rf"(?:(?<=[(,;])|(?<=[(,;.\0]\s)|(?<=^)){_CREDITED}\s+(?:{_NAME}(?:\s+{_NAME}){{0,3}}|[\w-]+)(?=[.,;)!]|$)"
    rf"|\b{_CREDITED}\s+{_NAME}(?:\s+{_NAME}){{1,3}}"
    r"|^(?i:(?:best |kind )?regards|cheers|thanks|thank you|sincerely),\n.{1,40}\Z"
    r"|\b(?:issue|pr) ?\d+\s+by\s+[\w-]+",
    re.MULTILINE,
)
HOME = re.compile(r"(/home/|/Users/|\\Users\\+)[^/\\\s]+")
_FORGE = re.compile(r"/(?:issues?|pull|merge_requests|commit|browse)/|^(?:gh|bpo|issue|pr|cve|ghsa)", _I)
_HOST = re.compile(r"(?<=://)[^/?#:]+|(?<=@)[\w.-]+\Z")


def data_used_by(test_patch: str) -> IsTestData:
    """A colour, an address or a digest that the tests use as a value is not a reference."""

    def is_data(text: str) -> bool:
        if text.startswith("@"):
            return re.search(rf"^[^#\n]*\b{re.escape(text[1:])}\b", test_patch, re.MULTILINE) is not None
        return not _FORGE.search(text) and any(f"{quote}{text}{quote}" in test_patch for quote in "'\"")

    return is_data


def find_references(text: str, is_data: IsTestData) -> list[str]:
    lines = (line[start : start + LONGEST_LINE] for line in text.splitlines() for start in range(0, len(line), 1500))
    return list(dict.fromkeys(found for line in lines for found in REFERENCE.findall(line) if not is_data(found)))


def replace_references(text: str, is_data: IsTestData, mark: str) -> str:
    """Puts `mark` in place of each reference. A URL that an example passes as a string moves to example.com."""

    def replacement(found: re.Match[str]) -> str:
        if is_data(found[0]):
            return found[0]
        is_argument = re.search(r"[(=,\[] ?[bfr]?['\"]\Z", text[max(0, found.start() - 4) : found.start()])
        if is_argument and not (_FORGE.search(found[0]) or "git" in found[0]) and _HOST.search(found[0]):
            moved = _HOST.sub("example.com", found[0], count=1)
            return mark if REFERENCE.search(moved) else moved
        return mark

    return REFERENCE.sub(replacement, text)
