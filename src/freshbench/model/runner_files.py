"""Paths that steer the test runner or the interpreter's start-up, wherever they lie."""

RUNNER_FILES = (
    r"(?:.*/)?(?:conftest\.py|\.?pytest\.(?:ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml"
    r"|(?:site|user)customize(?:\.[^/]*|/.*)?|[^/]*\.(?i:dist-info|egg-info)(?:/.*)?|__pycache__(?:/.*)?|[^/]*\.pyc)"
)
