"""Poetry's and Pipenv's ways of writing a requirement, turned into the standard one."""

import re
from typing import Any

_CONSTRAINT = re.compile(r"(\^|~=|~|===|==|!=|<=|>=|<|>|=)?\s*(\d[\w.*+!-]*)")


def specifier(constraint: str) -> str:
    """Alternatives (`||`) cannot be written as one specifier, so the last one is taken."""
    parts = []
    for operator, version in _CONSTRAINT.findall(constraint.split("|")[-1]):
        release = re.match(r"\d+(\.\d+)*", version)
        assert release
        numbers = [int(number) for number in release[0].split(".")]
        if operator in ("^", "~"):
            first_nonzero = next((i for i, number in enumerate(numbers) if number), len(numbers) - 1)
            bumped = first_nonzero if operator == "^" else min(1, len(numbers) - 1)
            ceiling = ".".join(map(str, [*numbers[:bumped], numbers[bumped] + 1]))
            parts += [f">={version.removesuffix('.*')}", f"<{ceiling}"]
        else:
            parts.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return ",".join(parts)


def requirements(dependencies: dict[str, Any]) -> list[str]:
    found = []
    for name, value in dependencies.items():
        for choice in value if isinstance(value, list) else [value]:
            details = choice if isinstance(choice, dict) else {"version": choice}
            if name.lower() == "python" or details.get("optional") or "path" in details:
                continue
            extras = f"[{','.join(map(str, details['extras']))}]" if details.get("extras") else ""
            markers = [details.get("markers"), _python_marker(str(details.get("python", "")))]
            marker = " and ".join(f"({marker})" for marker in markers if marker)
            found.append(f"{name}{extras}{specifier(str(details.get('version', '')))}" + f"; {marker}" * bool(marker))
    return found


def _python_marker(constraint: str) -> str:
    def one(operator: str, version: str) -> str:
        return f"{'python_full_version' if version.count('.') > 1 else 'python_version'} {operator} '{version}'"

    choices = (_CONSTRAINT.findall(specifier(choice)) for choice in constraint.split("||"))
    return " or ".join(" and ".join(one(*part) for part in parts) for parts in choices if parts)
