"""Paths that steer the test runner or the interpreter's start-up, wherever they lie."""

import re

RUNNER_FILES = (
    r"(?:.*/)?(?:conftest\.py|\.?pytest\.(?:ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml"
    r"|(?:site|user)customize(?:\.[^/]*|/.*)?|[^/]*\.(?i:dist-info|egg-info)(?:/.*)?|__pycache__(?:/.*)?|[^/]*\.pyc)"
)


def is_runner_file(path: str) -> bool:
    return re.fullmatch(RUNNER_FILES, path, re.DOTALL) is not None
