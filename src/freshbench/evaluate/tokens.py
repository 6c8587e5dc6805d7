"""The size of a statement in tokens."""

import hashlib
import math
from pathlib import Path
from typing import Any

from freshbench.evaluate.reading import Known
from freshbench.formats.text import read_text
from freshbench.model.errors import InputError, storable

BYTES_PER_TOKEN = 4
MAX_TOKENIZER_MB = 128


class Counter:
    def __init__(self, tokenizer: Path | None = None) -> None:
        self.name = f"an estimate, at {BYTES_PER_TOKEN} bytes of UTF-8 to a token"
        self._tokenizer: Any = None
        if tokenizer:
            path = tokenizer / "tokenizer.json" if tokenizer.is_dir() else tokenizer
            self._tokenizer = _loaded(text := read_text(path, MAX_TOKENIZER_MB), path)
            digest = hashlib.sha256(text.encode()).hexdigest()[:12]
            self.name = storable(f"the tokenizer {path.absolute().parent.name}/{path.name} (SHA-256 {digest})")

    def tokens(self, known: Known) -> int | None:
        """A tokenizer needs the text, and never falls back on the estimate."""
        if self._tokenizer is None:
            return None if known.statement_bytes is None else math.ceil(known.statement_bytes / BYTES_PER_TOKEN)
        if known.statement is None:
            return None
        return len(self._tokenizer.encode(storable(known.statement), add_special_tokens=False))


def _loaded(text: str, path: Path) -> Any:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise InputError("--tokenizer needs the package tokenizers.", "Run: pip install 'freshbench[tokens]'") from None
    try:
        tokenizer = Tokenizer.from_str(text)
    except Exception as error:  # the library raises nothing narrower
        raise InputError(f"{path} is not a tokenizer: {error}.", "Give a model's tokenizer.json.") from None
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer
