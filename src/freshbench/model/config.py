"""The settings of a benchmark, as freshbench.toml holds them."""

import re
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PositiveInt, PrivateAttr, model_validator

from freshbench.model.change import Category, TaskKind
from freshbench.model.languages import language_named
from freshbench.model.record import FORMAT, Value, omitted_if_empty

PACKAGE_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]*[A-Za-z0-9])?"


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _date_text(value: object) -> object:
    """TOML has bare dates and years, and people use them."""
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if type(value) is int else value


def _python(value: object) -> object:
    if not (isinstance(value, str) and re.fullmatch(r"3\.([89]|[1-9]\d)(\.\d+)?", value.strip())):
        raise ValueError('give a version from 3.8 on, in quotes, such as "3.12"')
    return value.strip()


def _toolchain(value: object) -> object:
    if not (isinstance(value, str) and re.fullmatch(r"\d+(\.\d+){0,2}", value.strip())):
        raise ValueError('give a version in quotes, such as "1.25"')
    return value.strip()


def _requirement(text: str) -> str:
    try:
        if not Requirement(text).url:
            return text
    except InvalidRequirement:
        pass
    raise ValueError('give a package by name, such as "pytest-mock>=3"')


def _tool(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]* ?([=<>!~][\w.*,=<>!~ ]+)?", text):
        raise ValueError('give a conda-forge package by name, such as "gettext" or "nodejs=22"')
    return text


def _inside(text: str) -> str:
    parts = [part for part in text.replace("\\", "/").split("/") if part not in ("", ".")]
    if not parts or ".." in parts or text.startswith("/"):
        raise ValueError('give a path inside the repository, such as "tests"')
    return "/".join(parts)


def _folder(text: str) -> str:
    return "." if text.strip() in (".", "./") else _inside(text)


def _package_name(text: str) -> str:
    if not re.fullmatch(PACKAGE_NAME, text.strip()):
        raise ValueError('give a name alone, such as "torch"')
    return text.strip()


def _github(value: object) -> object:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and re.fullmatch(r"[\w-]+/[\w.-]+", value.strip(), re.ASCII):
        return value.strip()
    raise ValueError('give a name such as "pallets/click", or false')


def _prices(value: object) -> object:
    if isinstance(value, list | tuple) and len(value) == 2:
        return value
    raise ValueError("give the dollars for a million input tokens and a million output tokens, such as [3, 15]")


def listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _names(value: object) -> object:
    """Accepts "Bug fix, feature" for ["bug_fix", "feature"]."""
    items = listed(value)
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        return value
    names = (re.sub(r"[ -]", "_", name.strip().lower()) for item in items for name in item.split(","))
    return list(dict.fromkeys(names))


T = TypeVar("T")
Listed = Annotated[tuple[T, ...], BeforeValidator(listed)]
"""A list, which may be written as its only item."""
RuntimeName = Annotated[Literal["auto", "docker", "local"], BeforeValidator(_lower)]
History = Annotated[Literal["full", "none"], BeforeValidator(_lower)]
Service = Annotated[Literal["postgresql", "redis"], BeforeValidator(_lower)]
RunnerName = Annotated[
    Literal["pytest", "unittest", "django", "go", "cargo", "node:test", "jest", "vitest", "mocha", "tape"],
    BeforeValidator(_lower),
]
LanguageName = Annotated[Literal["python", "go", "rust", "javascript", "typescript"], BeforeValidator(language_named)]
Name = Annotated[str, AfterValidator(_package_name)]
DateText = Annotated[str, BeforeValidator(_date_text)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Section(Value):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Recipe(Section):
    """Overrides for what is otherwise detected."""

    language: LanguageName | None = omitted_if_empty(None)
    """Every change is built as code of this language. Without it, the language is detected for each change."""
    python: Annotated[str, BeforeValidator(_python)] | None = None
    toolchain: Annotated[str, BeforeValidator(_toolchain)] | None = omitted_if_empty(None)
    """The version of Go, Rust or Node.js."""
    packages: Listed[Annotated[str, AfterValidator(_requirement)]] = ()
    """Installed beside the detected ones. One that has the same name replaces the detected one."""
    optional_packages: Listed[Annotated[str, AfterValidator(_requirement)]] = omitted_if_empty(())
    """Installed if they fit with the rest. They replace nothing."""
    exclude_packages: Listed[Name] = omitted_if_empty(())
    """Never installed, whatever requires them."""
    extras: Listed[Name] = omitted_if_empty(())
    groups: Listed[Name] = omitted_if_empty(())
    requirement_files: Listed[Annotated[str, AfterValidator(_inside)]] = omitted_if_empty(())
    """Like the two before, more of the project's own lists of requirements. One that a commit lacks is passed over."""
    subprojects: Listed[Annotated[str, AfterValidator(_folder)]] = omitted_if_empty(())
    """The folders of more of the repository's packages to install. "." is the top folder."""
    services: Listed[Service] = omitted_if_empty(())
    """They listen on loopback while the tests run."""
    tools: Listed[Annotated[str, AfterValidator(_tool)]] = ()
    """Packages of conda-forge."""
    build: str | None = None
    """A shell command that runs offline when the snapshot is made, and again before each test run."""
    test_paths: Listed[Annotated[str, AfterValidator(_inside)]] = ()
    """Folders, files and patterns that hold the tests, in place of the detected folders."""
    test_command: str | None = None
    test_runner: RunnerName | None = omitted_if_empty(None)
    """The framework that `test_command` starts. In a Python project, the default is pytest."""
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], str] = {}
    image: str | None = None
    """In place of `base_image`."""
    dockerfile: str | None = None
    junit: Annotated[str, Field(min_length=1)] | None = None
    """The path or pattern of the reports that `test_command` writes. With it, nothing of Python's is installed."""
    runner_files: Listed[Annotated[str, AfterValidator(_inside)]] = ()
    """More files that steer the tests, and so belong to the grader."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.image and self.dockerfile:
            raise ValueError("give `image` or `dockerfile`, and not both")
        if self.junit and not self.test_command:
            raise ValueError("`junit` needs the `test_command` that writes it")
        lists = self.packages, self.optional_packages, self.extras, self.groups, self.requirement_files
        if self.junit and (self.python or self.subprojects or self.exclude_packages or any(lists)):
            raise ValueError("with `junit`, put Python and packages into the image")
        if self.junit and (self.language or self.toolchain):
            raise ValueError("with `junit`, the image decides the language and the toolchain")
        if self.junit and self.test_runner:
            raise ValueError("give `junit` or `test_runner`, and not both")
        return self

    def plus(self, *others: "Recipe") -> "Recipe":
        """Lists are joined. Where two recipes set the same value, the earlier counts."""
        merged = dict(self)
        for other in others:
            for name, value in other:
                if name in ("test_command", "test_runner"):
                    continue
                if isinstance(value, tuple):
                    merged[name] = tuple(dict.fromkeys((*merged[name], *value)))
                elif isinstance(value, dict):
                    merged[name] = value | merged[name]
                elif merged[name] is None:
                    merged[name] = value
            # A command and its runner belong together.
            if not (merged["test_command"] or merged["test_runner"]):
                merged |= {"test_command": other.test_command, "test_runner": other.test_runner}
        return self.model_copy(update=merged)

    def with_additions(self, additions: Iterable["RecipeAddition"]) -> "Recipe":
        return self.plus(*(addition.recipe for addition in additions))


class RecipeAddition(Value):
    """A part of a recipe that freshbench found by itself: in the project's CI files, in the fix or from a failure."""

    reason: str
    """A phrase such as "the tests import yaml"."""
    recipe: Recipe
    is_from_fix: bool = omitted_if_empty(False)
    """Whether the fix adds `recipe.packages` to the project's dependencies. The problem statement names those."""


class RepoConfig(Section):
    source: str
    name: str | None = None
    branch: str | None = None
    github: Annotated[str | bool, BeforeValidator(_github)] = True
    """Its `owner/name` there. True takes that from its address, and false leaves GitHub out."""
    issues: Listed[str] = ()
    """Files of issues."""
    exclude_refs: Listed[str] = omitted_if_empty(())
    """Glob patterns of the branches and tags that history screening leaves out."""
    recipe: Recipe = Recipe()


class Limits(Section):
    """What one sandbox may use."""

    memory_mb: Annotated[int, Field(ge=128)] = 4096
    processes: Annotated[int, Field(ge=16)] = 512
    output_mb: PositiveInt = 256
    run_seconds: PositiveInt = 1200
    test_seconds: Seconds = 60
    """The longest that one test may take under the reference."""
    suite_seconds: Seconds = 60
    """The budget, in each run, for test files that the change does not touch."""


class Sizes(Section):
    """The largest change that becomes a candidate."""

    source_files: PositiveInt = 30
    source_lines: PositiveInt = 2000
    """Added and removed lines of source."""
    patch_mb: PositiveInt = 10
    """The fix and the tests together."""


class SeriesSizes(Section):
    """The smallest and the largest series. Lines are added and removed lines of source."""

    min_lines: PositiveInt = 200
    """In its changes that have tests."""
    changes: PositiveInt = 8
    """The most changes that have tests."""
    source_files: PositiveInt = 100
    source_lines: PositiveInt = 5000


class SpeedupSettings(Section):
    min_ratio: Annotated[float, Field(gt=1, allow_inf_nan=False)] = 1.1
    """The base must need at least so many times the instructions of the reference."""
    share: Annotated[float, Field(ge=0.1, le=0.95)] = 0.8
    """The share of the reference's gain that a submission must reach. A gain may have a noise of 5%."""


class ReleaseSettings(Section):
    """Each of the first four that is not set stays as it was in the previous release."""

    anchor_size: Annotated[int, Field(ge=0, le=100_000)] | None = None
    frontier_months: Annotated[int, Field(ge=1, le=1200)] | None = None
    frontier_cap: PositiveInt | None = None
    """The most tasks of one repository."""
    holdout_share: Annotated[float, Field(ge=0, lt=1)] | None = None
    registry: str | None = None
    """The repository of images that snapshots are pushed to."""
    saturation_systems: Annotated[int, Field(ge=0)] = 5
    """A refresh retires a task that so many systems have tried and none has failed. 0 turns that off."""


class Config(Section):
    format: Annotated[int, Field(ge=1, le=FORMAT)] = FORMAT
    cutoff: DateText | None = None
    until: DateText | None = None
    margin_days: Annotated[int, Field(ge=0, le=3650)] = 0
    gate_on: Annotated[Literal["anything", "solution"], BeforeValidator(_lower)] = "anything"
    github_url: str | None = None
    statement_command: str | None = None
    statement_model: str | None = omitted_if_empty(None)
    statement_url: str | None = omitted_if_empty(None)
    """An OpenAI-compatible API. Without it, the model's name says which vendor's is used."""
    statement_token_limit: Annotated[int, Field(ge=0)] | None = omitted_if_empty(None)
    """For one build, like the next."""
    statement_cost_limit: Dollars | None = omitted_if_empty(None)
    statement_prices: Annotated[tuple[Dollars, Dollars], BeforeValidator(_prices)] | None = omitted_if_empty(None)
    """Of a million input tokens, and of a million output tokens."""
    statement_answer_tokens: Annotated[int, Field(ge=1, le=1_000_000)] = omitted_if_empty(8192)
    """The most that the model may write for one task, with its reasoning."""
    statement_seconds: Seconds = 300
    decisions: str | None = None
    """The file of the maintainer's decisions."""
    runtime: RuntimeName = "auto"
    base_image: str | None = None
    history: History = "full"
    id_salt: str | None = None
    """The secret behind task ids. Without it, each workspace draws its own."""
    min_sensitivity: Annotated[float, Field(ge=0, le=1)] = 0.5
    max_variants: Annotated[int, Field(ge=1, le=1000)] = 40
    kinds: Annotated[tuple[TaskKind, ...], BeforeValidator(_names), Field(min_length=1)] = omitted_if_empty(("change",))
    only_sizes: Annotated[tuple[Literal["small", "medium", "large"], ...], BeforeValidator(_names)] = omitted_if_empty(
        ()
    )
    only_categories: Annotated[tuple[Category, ...], BeforeValidator(_names)] = omitted_if_empty(())
    max_candidates: PositiveInt | None = omitted_if_empty(None)
    """For each repository. Like the two before, it chooses the candidates that are validated."""
    corpora: Listed[str] = ()
    corpus_columns: Listed[str] = ()
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers do the slow parts."""
    via: str | None = None
    """A repository of images through which layers go to and from them."""
    limits: Limits = Limits()
    sizes: Sizes = Sizes()
    series: SeriesSizes = omitted_if_empty(SeriesSizes())
    speedup: SpeedupSettings = omitted_if_empty(SpeedupSettings())
    release: ReleaseSettings = ReleaseSettings()
    repos: tuple[RepoConfig, ...] = ()
    _folder: Path | None = PrivateAttr(None)
    _file: Path | None = PrivateAttr(None)

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def folder(self) -> Path | None:
        """That of the file that it was read from."""
        return self._folder

    def sizes_for(self, kind: TaskKind) -> Sizes:
        if kind == "change":
            return self.sizes
        return self.sizes.model_copy(update=self.series.model_dump(include={"source_files", "source_lines"}))

    def found_in(self, folder: Path, file: Path | None = None) -> Self:
        copy = self.model_copy()
        copy._folder, copy._file = folder.absolute(), file and file.absolute()
        return copy
