"""Keeping secrets out of all that is stored or printed."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from freshbench.model.errors import InputError

MASK = b"[secret]"
SHORTEST = 6
"""Masking anything shorter would garble ordinary text."""

MOST_CHARACTERS = 1_000_000
_PIECE = 24
_NAME = re.compile(
    r".*(?:secret|password|passwd|passphrase|credential|api ?key).*"
    r"|(?:.* )?(?:keys?|\w*token|pass|auth|authorization|cookie|pat)"
)
_SETTING = re.compile(r"""(?<![\w.-])(?=(([\w.-]+)\\?["']?\s*[=:]\s*|(--[\w-]+|[Bb]earer)(?:\s|\\\n)+))""")
_VALUE = re.compile(r"""(?:(?i:bearer|basic|token)\s+)?(?:\\?"([^"\\]+)|'([^']+)|([^\s"';&|]+))""")
_IN_ADDRESS = re.compile(r"://(?:[^/\s:@]*:([^/\s@]+)|([^/\s:@]{16,}))@")


def is_secret_name(name: str) -> bool:
    """`API_KEY` and `--authToken` are; `MAX_TOKENS`, `TOKEN_LIMIT` and `AUTHOR` are not."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
    return bool(_NAME.fullmatch(words)) and not words.endswith(("file", "path", "sock", "dir"))


def secrets_in(text: str) -> list[str]:
    """Those that a command line or a setting spells out."""
    found = [password or token for password, token in _IN_ADDRESS.findall(text)]
    room = MOST_CHARACTERS
    for setting in _SETTING.finditer(text):
        _, name, flag = setting.groups("")
        # Each value of a long list runs to the list's end, so only those of secrets are read.
        given = (flag.lower() == "bearer" or is_secret_name(name or flag)) and _VALUE.match(text, setting.end(1))
        if given and not (value := "".join(given.groups(""))).startswith(("$", "-")):
            if (room := room - len(value)) < 0:
                raise InputError(
                    f"The secrets to be masked have over {MOST_CHARACTERS:,} characters.", "Pass only those in use."
                )
            # It may be one of a list, or end at a bracket.
            found += [value, *(part for part in re.split(r"[,)}\]]", value) if "=" not in part.rstrip("="))]
    return list(dict.fromkeys(filter(None, found)))


def secrets_of_file(text: str) -> list[str]:
    """Every line, and whatever in it could be the key, as in a .env, .netrc or .pgpass file."""
    lines = [line for line in map(str.strip, text.splitlines()) if not line.startswith("#")]
    named = re.findall(r"\bpassword\s+(\S+)|^(?:[^:\n]*:){4}(.+)", text, re.MULTILINE)
    return [*lines, *secrets_in(text), *re.findall(r"[\w./+~-]{20,}", text), *map("".join, named)]


class Masks:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        self.secrets = sorted(line for line in lines if len(line) >= SHORTEST)
        self.forms = sorted({form for line in self.secrets for form in _forms(line)}, key=lambda one: (-len(one), one))
        self._pattern = re.compile(b"|".join(map(re.escape, self.forms)) or b"(?!)")

    def plus(self, secrets: Iterable[str]) -> "Masks":
        return Masks([*self.secrets, *secrets])

    def data(self, content: bytes) -> bytes:
        return self._pattern.sub(MASK, content)

    def text(self, content: str) -> str:
        return self.data(content.encode(errors="replace")).decode(errors="replace")

    def patch(self, patch: bytes) -> bytes:
        """The base's own lines stay, or it would not apply. They are public."""
        return b"\n".join(line if line[:1] in b" -" else self.data(line) for line in patch.split(b"\n"))


def _forms(secret: str) -> Iterator[bytes]:
    """As it is, and as it stands in JSON, in JSON within JSON, in an address, in hexadecimal and in Base64."""
    raw = secret.encode(errors="surrogateescape")
    yield from (raw, quote(raw, safe="").encode(), raw.hex().encode())
    for is_ascii in (True, False):
        once = json.dumps(secret, ensure_ascii=is_ascii)[1:-1]
        for form in (once, once.replace("/", "\\/"), json.dumps(once, ensure_ascii=is_ascii)[1:-1]):
            yield form.encode(errors="surrogateescape")
    for before in range(3):
        # Without the characters that also depend on what stands around it.
        yield (packed := base64.b64encode(bytes(before) + raw)[(0, 2, 3)[before] : (before + len(raw)) * 4 // 3])
        # A long one is broken into lines.
        yield from (packed[at : at + _PIECE] for at in range(0, len(packed) - _PIECE, _PIECE // 4))
