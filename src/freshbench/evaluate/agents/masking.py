"""Keeping secrets out of all that is stored or printed."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

MASK = b"[secret]"
SHORTEST = 6
"""Masking anything shorter would garble ordinary text."""

_WORDS = r"key|apikey|token|secret|password|passwd|pass|passphrase|credentials?|auth|authorization|cookie|pat"
_NAME = re.compile(rf"(?:^|[^a-z])(?:{_WORDS})(?:$|[^a-z])|(?:apikey|token|secret|password)$")
_SETTING = re.compile(r"""(?:(?<![\w-])([\w.-]+)=|(?<!\S)(--[\w-]+) +|\b(Bearer) +)["']?(?=([^\s"';&|]+))""")
_IN_ADDRESS = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")


def is_secret_name(name: str) -> bool:
    """`API_KEY` and `--auth-token` are; `MAX_TOKENS` and `AUTHOR` are not."""
    return bool(_NAME.search(name.lower())) and not name.lower().endswith(("file", "path", "sock", "dir"))


def secrets_in(text: str) -> list[str]:
    """Those that a command line or a setting spells out."""
    named = (
        value
        for name, flag, bearer, value in _SETTING.findall(text)
        if (bearer or is_secret_name(name or flag)) and not value.startswith(("$", "-"))
    )
    return [*named, *_IN_ADDRESS.findall(text)]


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
        yield base64.b64encode(bytes(before) + raw)[(0, 2, 3)[before] : (before + len(raw)) * 4 // 3]
