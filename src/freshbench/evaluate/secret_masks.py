"""Finds the secrets that a user gives to an agent, and masks them in everything that is stored or printed."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from freshbench.model.errors import InputError

MASK = b"[secret]"
MIN_SECRET_LENGTH = 6
"""Masking anything shorter would garble ordinary text."""

MAX_CHARACTERS = 1_000_000
_BASE64_PIECE = 24
_NAME = re.compile(
    r".*(?:secret|password|passwd|passphrase|credential|api ?key).*"
    r"|(?:.* )?(?:keys?|\w*token|pass|auth|authorization|cookie|pat)"
)
_SETTING = re.compile(r"""(?<![\w.-])(?=(([\w.-]+)\\?["']?\s*[=:]\s*|(--[\w-]+|[Bb]earer)(?:\s|\\\n)+))""")
_VALUE = re.compile(r"""(?:(?i:bearer|basic|token)\s+)?(?:\\?"([^"\\]+)|'([^']+)|([^\s"';&|]+))""")
_IN_URL = re.compile(r"://(?:[^/\s:@]*:([^/\s@]+)|([^/\s:@]{16,}))@")


def is_secret_name(name: str) -> bool:
    """True for `API_KEY` and `--authToken`. False for `MAX_TOKENS`, `TOKEN_LIMIT` and `AUTHOR`."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
    return bool(_NAME.fullmatch(words)) and not words.endswith(("file", "path", "sock", "dir"))


def secrets_in(text: str) -> list[str]:
    """The secrets that are written out in a command line or a setting."""
    found = [password or token for password, token in _IN_URL.findall(text)]
    total_length = 0
    for setting in _SETTING.finditer(text):
        _, name, flag = setting.groups("")
        # Each value in a long list runs to the end of the list, so only the values of secrets are read.
        if flag.lower() != "bearer" and not is_secret_name(name or flag):
            continue
        match = _VALUE.match(text, setting.end(1))
        value = "".join(match.groups("")) if match else ""
        if value.startswith(("$", "-")):
            continue
        total_length += len(value)
        if total_length > MAX_CHARACTERS:
            cause = f"The secrets to be masked have over {MAX_CHARACTERS:,} characters."
            raise InputError(cause, "Pass only the secrets that the agent uses.")
        # The secret may be an item of a list, or end at a bracket.
        found += [value, *(part for part in re.split(r"[,)}\]]", value) if "=" not in part.rstrip("="))]
    return list(dict.fromkeys(filter(None, found)))


def secrets_of_file(text: str) -> list[str]:
    """Every line of a file such as .env, .netrc or .pgpass, and each part of a line that could be the key."""
    lines = [line for line in map(str.strip, text.splitlines()) if not line.startswith("#")]
    passwords = re.findall(r"\bpassword\s+(\S+)|^(?:[^:\n]*:){4}(.+)", text, re.MULTILINE)
    return [*lines, *secrets_in(text), *re.findall(r"[\w./+~-]{20,}", text), *map("".join, passwords)]


class SecretMasks:
    """Replaces each secret, in any of its common encodings, with `[secret]`."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        self.secrets = sorted(line for line in lines if len(line) >= MIN_SECRET_LENGTH)
        forms = {form for line in self.secrets for form in _encodings(line)}
        self.forms = sorted(forms, key=lambda form: (-len(form), form))
        self._pattern = re.compile(b"|".join(map(re.escape, self.forms)) or b"(?!)")

    def plus(self, secrets: Iterable[str]) -> "SecretMasks":
        return SecretMasks([*self.secrets, *secrets])

    def data(self, content: bytes) -> bytes:
        return self._pattern.sub(MASK, content)

    def text(self, content: str) -> str:
        return self.data(content.encode(errors="replace")).decode(errors="replace")

    def patch(self, patch: bytes) -> bytes:
        """Context and removed lines are public, and are not masked, because the patch would no longer apply."""
        return b"\n".join(line if line[:1] in b" -" else self.data(line) for line in patch.split(b"\n"))


def _encodings(secret: str) -> Iterator[bytes]:
    """The secret as plain text, in a URL, in hexadecimal, in JSON, in JSON within JSON, and in Base64."""
    raw = secret.encode(errors="surrogateescape")
    yield from (raw, quote(raw, safe="").encode(), raw.hex().encode())
    for is_ascii in (True, False):
        once = json.dumps(secret, ensure_ascii=is_ascii)[1:-1]
        for form in (once, once.replace("/", "\\/"), json.dumps(once, ensure_ascii=is_ascii)[1:-1]):
            yield form.encode(errors="surrogateescape")
    for offset, start in enumerate((0, 2, 3)):
        # Leave out the Base64 characters that also depend on the bytes around the secret.
        encoded = base64.b64encode(bytes(offset) + raw)[start : (offset + len(raw)) * 4 // 3]
        yield encoded
        # Long Base64 text is broken into lines, so pieces of it are masked too.
        for at in range(0, len(encoded) - _BASE64_PIECE, _BASE64_PIECE // 4):
            yield encoded[at : at + _BASE64_PIECE]
