"""Chooses the ecosystem of each change from the files that it edits, so that one repository can have several."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache

from freshbench.ecosystems import ECOSYSTEMS, ecosystem_named
from freshbench.ecosystems.base import Ecosystem
from freshbench.ecosystems.layouts import project_folder
from freshbench.git.repository import Repository, TreeEntry
from freshbench.model.change import Layout
from freshbench.model.config import Recipe
from freshbench.model.errors import Rejection
from freshbench.model.languages import SUFFIXES, language_of_file, main_language
from freshbench.model.status import Reason

DEFAULT = "python"
"""It needs no project file, and takes the changes that no other ecosystem claims."""
ChangedCode = dict[Ecosystem, list[str]]
"""The changed code files of each ecosystem that has any."""
_SIMPLE_COMMAND = re.compile(r"\s*(?:cd [^&;|]+&&\s*)?(?:\w+=\S*\s+)*(?P<program>\S+)[^&;|]*")
_TEST_IN_ANY_LANGUAGE = re.compile(
    r"(?i:(?:.*[/_.-])?(?:t|tests?|specs?|testdata|fixtures?)[/_.-].*)|.*(?:Tests?|Spec)\.\w+", re.DOTALL
)


def ecosystem_asked_for(recipe: Recipe) -> str | None:
    """The ecosystem that a recipe chooses for all changes, if it does."""
    if recipe.junit:
        return "image"
    if recipe.language:
        suffix = next(suffixes for name, suffixes in SUFFIXES.items() if name.lower() == recipe.language).split()[0]
        return next(each.name for each in _detectable() if suffix in each.suffixes)
    if recipe.test_runner:
        return next(each.name for each in _detectable() if recipe.test_runner in each.runners)
    if recipe.test_command:
        call = _SIMPLE_COMMAND.fullmatch(recipe.test_command)
        return next((each.name for each in _detectable() if call and call["program"] in each.test_programs), DEFAULT)
    return None


class Layouts:
    """Finds the layouts of one repository's changes. With `asked_for`, all changes get that ecosystem."""

    def __init__(
        self, repo: Repository, asked_for: str | None, test_paths: Sequence[str] = (), runner_files: Sequence[str] = ()
    ) -> None:
        self._asked_for = asked_for
        self._finder = cache(lambda name: ecosystem_named(name).layout_finder(repo, test_paths, runner_files))

    def of_change(self, entries: Sequence[TreeEntry], changed: Sequence[str]) -> Layout:
        """Raises a Rejection for a change in a language that needs a recipe."""
        files = {entry.path for entry in entries}
        code = _code_by_ecosystem(files, changed)
        name = self._asked_for or _detect(files, code).name
        layout: Layout = self._finder(name)(entries)
        if not self._asked_for:
            _refuse_other_language(files, changed, code, layout)
        return layout if name in (DEFAULT, "image") else layout.model_copy(update={"ecosystem": name})

    def of_each_file(self, entries: Sequence[TreeEntry]) -> Callable[[str], Layout]:
        """For comparing changes of any language: the layout of this tree that tells a file's role."""
        files = {entry.path for entry in entries}
        main = self._asked_for or _main_ecosystem(files).name
        others = [] if self._asked_for else [ecosystem_named(DEFAULT), *_present(files)]
        layouts: dict[str, Layout] = {name: self._finder(name)(entries) for name in {main, *(e.name for e in others)}}

        def layout_of(path: str) -> Layout:
            owners = (each.name for each in others if _owns(each, path, files))
            settings = (
                name for name in sorted(layouts) if not language_of_file(path) and layouts[name].is_runner(path)
            )
            return layouts[next(owners, None) or next(settings, main)]

        return layout_of


def _code_by_ecosystem(files: Collection[str], changed: Sequence[str]) -> ChangedCode:
    return {each: own for each in _detectable() if (own := [path for path in changed if _owns(each, path, files)])}


def _detect(files: Collection[str], code: ChangedCode) -> Ecosystem:
    """The ecosystem whose source and tests both change comes first.

    Next comes one whose tests change, such as Python's for a fix to a Rust extension. Otherwise the source decides,
    because the tests may be data, or lie among the source.
    """
    if len(code) == 1:
        return next(iter(code))
    main = _main_ecosystem(files)

    def rank(ecosystem: Ecosystem) -> tuple[bool, bool, int, bool]:
        tests = _tests_among(ecosystem, code[ecosystem])
        source = sum(path not in tests and not _TEST_IN_ANY_LANGUAGE.fullmatch(path) for path in code[ecosystem])
        return bool(tests and source), bool(tests), source, ecosystem is main

    return max(code, key=rank, default=main)


def _tests_among(ecosystem: Ecosystem, paths: Sequence[str]) -> list[str]:
    return [path for path in paths if re.fullmatch(ecosystem.test_code, path, re.DOTALL)]


def _refuse_other_language(files: Collection[str], changed: Sequence[str], code: ChangedCode, layout: Layout) -> None:
    """A script or template in a project of another language does not count, nor does C code that the project builds."""
    source = [path for path in changed if not _TEST_IN_ANY_LANGUAGE.fullmatch(path)]
    language = main_language(changed)
    is_known = any(language_of_file(path) == language for paths in code.values() for path in paths)
    if language is None or is_known or language not in map(language_of_file, source):
        return
    if any(map(_tests_among, code, code.values())):
        return
    has_own_tests = any(language_of_file(path) == language for path in set(changed) - set(source))
    is_built = any(each.needs_compiler(path) for each in _present(files) for path in source)
    is_main = language == main_language(files) and not is_built
    if is_main or (has_own_tests and not any(map(layout.is_test, changed))):
        supported = next((each for each in _detectable() if SUFFIXES[language].split()[0] in each.suffixes), None)
        cause = f"has no {supported.project_files[0]} above it" if supported else "freshbench cannot build by itself"
        raise Rejection(
            Reason.UNSUPPORTED_LANGUAGE,
            f"It changes {language} code, which {cause}. Give the repository a recipe with `image`, `test_command` "
            "and `junit`, as docs/guides/other-languages.md describes.",
        )


def _owns(ecosystem: Ecosystem, path: str, files: Collection[str]) -> bool:
    folders = (project_folder(path, name, files) for name in ecosystem.project_files)
    return path.endswith(ecosystem.suffixes) and (ecosystem.name == DEFAULT or any(f is not None for f in folders))


def _main_ecosystem(files: Collection[str]) -> Ecosystem:
    """The one with the most tests, because a project may hold much code of others, such as a web page's scripts."""

    def size(ecosystem: Ecosystem) -> tuple[int, int]:
        code = [path for path in files if path.endswith(ecosystem.suffixes)]
        return len(_tests_among(ecosystem, code)), len(code)

    present = dict.fromkeys([ecosystem_named(DEFAULT), *_present(files)])
    return max(present, key=size) if len(present) > 1 else ecosystem_named(DEFAULT)


def _present(files: Collection[str]) -> list[Ecosystem]:
    names = {path.rpartition("/")[2] for path in files}
    return [each for each in _detectable() if not names.isdisjoint(each.project_files)]


def _detectable() -> list[Ecosystem]:
    return [each for each in map(ecosystem_named, ECOSYSTEMS) if each.suffixes]
