"""Choose the Python versions on which a commit's tests most likely ran."""

import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from freshbench.ecosystems.python.declared_requirements import poetry_specifier
from freshbench.ecosystems.python.project import PythonProject, table

OLDEST = 8
"""The grader's scripts need Python 3.8."""
_MENTIONS = {
    r"pyproject\.toml|setup\.(py|cfg)": r"Python :: 3\.(\d+)|\bpy3\.?(\d+)",
    r"tox\.(ini|toml)": r"\bpy3\.?(\d+)|(?<=[{,])3\.?(\d+)(?=[,}])",
    # A value of a key such as python-version, or an item of a list.
    r"\.github/workflows/[^/]+\.ya?ml": r"(?m)(?:python(?:-version)?:|[\[,-])\s*['\"]?3\.(\d+)['\"]?(?=\s*(?:[],]|$))",
}


def likely_pythons(project: PythonProject) -> list[str]:
    """Return the best guess, and a second version to try if the tests do not run on the first.

    Tests of new syntax need the newest Python that the project supports, so that comes first.
    """
    # Python 3.N comes out in October of 2011 + N. Wheels for it are common by the new year.
    newest = project.date.year - 2012
    allowed = _allowed(project)
    # A project may ask for a Python that was not out yet. Then it gets the first that it allows.
    minors = [minor for minor in range(OLDEST, max(OLDEST, newest) + 3) if _allows_minor(allowed, minor)]
    released = [minor for minor in minors if minor <= newest] or minors[:1] or [OLDEST]
    pinned = re.match(r"\s*3\.(\d+)", project.text(".python-version"))
    declared = sorted(_mentioned(project).intersection(released))
    if pinned and int(pinned[1]) in minors:
        best = int(pinned[1])
    else:
        best = max(declared or [minor for minor in released if minor < newest] or released)
    older = min(minor for minor in [*released, best] if minor >= best - 3)
    second = older if older != best else max(declared or released)
    return [f"3.{minor}" for minor in dict.fromkeys([best, second])]


def _allows_minor(allowed: SpecifierSet, minor: int) -> bool:
    return any(f"3.{minor}.{patch}" in allowed for patch in range(40))


def _allowed(project: PythonProject) -> SpecifierSet:
    from_poetry = table(project.pyproject, "tool", "poetry", "dependencies").get("python")
    for text in (
        table(project.pyproject, "project").get("requires-python"),
        poetry_specifier(str(from_poetry or "")),
        table(project.ini("setup.cfg"), "options").get("python_requires"),
        project.setup_arguments.get("python_requires"),
    ):
        try:
            if text:
                return SpecifierSet(str(text))
        except InvalidSpecifier:
            continue
    return SpecifierSet()


def _mentioned(project: PythonProject) -> set[int]:
    minors: set[int] = set()
    for files, pattern in _MENTIONS.items():
        for path in project.files:
            if re.fullmatch(files, path):
                minors.update(int(match[match.lastindex or 0]) for match in re.finditer(pattern, project.text(path)))
    return minors
