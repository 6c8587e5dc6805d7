# forward
# ruff: noqa
from freshbench.evaluate.secret_masks import (
    MASK,
    MIN_SECRET_LENGTH,
    MAX_CHARACTERS,
    _BASE64_PIECE,
    _NAME,
    _SETTING,
    _VALUE,
    _IN_URL,
    is_secret_name,
    secrets_in,
    secrets_of_file,
    SecretMasks,
    _encodings,
)
