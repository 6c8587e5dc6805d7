"""Finds the targets that a `cargo test` command covers, and the files that each is made of, without compiling them."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from inline_tests import other_module_file

_WITH_VALUE = ("-p", "--package", "--exclude", "-F", "--features", "--profile", "--test", "--bin", "-j", "--jobs")
_FOR_COMPILER = ("--all-features", "--no-default-features", "--release", "--profile")
_SPEAKS_JSON = re.compile(r"libtest|datatest|harness|tryfn")
"""Libraries with which a target that has `harness = false` reports as libtest does. Any other could run for ever."""
_MODULE = re.compile(r'(?:\bpath\s*=\s*"([^"\n]+)"[^;{}]{0,400}?)?\bmod\s+(?:r#)?(\w+)\s*([;{])')
_INCLUDED = re.compile(r'\binclude!\s*\(\s*"([^"\n]+\.rs)"|\bdir!\s*\(\s*(?:pub\s+)?"([^"\n]+)"')


class Arguments:
    def __init__(self, words: list[str]) -> None:
        end = words.index("--") if "--" in words else len(words)
        self.for_tests = words[end + 1 :]
        self.given: dict[str, list[str]] = {}
        rest = iter(words[:end])
        for word in rest:
            name, equals, value = word.partition("=")
            value = next(rest, "") if name in _WITH_VALUE and not equals else value
            name = {"-p": "--package", "-F": "--features"}.get(name, name)
            self.given.setdefault(name, []).extend(value.replace(",", " ").split())
        self.features: dict[str, list[str]] = {}
        """By package, those of the named features that it has."""

    def of_package(self, package: str, folder: str) -> list[str]:
        """Each package is compiled alone, so that its features do not depend on which others are wanted."""
        options = ["=".join([name, *self.given[name]]) for name in _FOR_COMPILER if name in self.given]
        spec = f"file://{quote(folder)}#{package}"  # A stand-in for a published copy has the same name.
        return ["-p", spec, *options, *(f"--features={name}" for name in self.features[package])]


class Target(NamedTuple):
    package: str
    folder: str
    kind: str
    name: str
    root: str
    edition: str
    files: list[str]
    has_libtest: bool
    workspace: str
    shared: frozenset[str]
    """Its files that an earlier target has too."""

    @property
    def label(self) -> str:
        return f"{self.package} {self.kind} {self.name}"

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.root

    @property
    def is_doc(self) -> bool:
        return self.kind == "doc"

    @property
    def option(self) -> list[str]:
        return [f"--{self.kind}", *([] if self.kind in ("lib", "doc") else [self.name])]

    def id_of(self, name: str, source: object) -> str:
        file = os.path.relpath(os.path.join(self.workspace, str(source)))
        file = file if file in self.files else self.files[0]
        return f"{file}::{name} (in {self.kind} {self.name})" if file in self.shared else f"{file}::{name}"


def targets_of(metadata: dict[str, Any], arguments: Arguments) -> Iterator[Target]:
    given = arguments.given
    usual = metadata.get("workspace_default_members") or metadata["workspace_members"]
    packages = [
        package
        for package in metadata["packages"]
        if package["name"] in given.get("--package", ())
        or ("--package" not in given and (package["id"] in usual or given.keys() & {"--workspace", "--all"}))
    ]
    seen: set[str] = set()
    for package in (package for package in packages if package["name"] not in given.get("--exclude", ())):
        name, folder = package["name"], os.path.dirname(package["manifest_path"])
        own = (feature.replace(f"{name}/", "", 1) for feature in given.get("--features", ()))
        arguments.features[name] = [feature for feature in own if feature in package["features"]]
        enabled = [*arguments.features[name], *([] if "--no-default-features" in given else ["default"])]
        for feature in enabled:
            enabled += {item.partition("/")[0] for item in package["features"].get(feature, ())} - set(enabled)
        parts = re.split(r"\n\s*\[|\{", _text(package["manifest_path"]))
        custom = [part for part in parts if re.search(r"\bharness\s*=\s*false", part)]
        speaks_json = any(_SPEAKS_JSON.search(each["name"]) for each in package["dependencies"])
        for target in package["targets"]:
            kind = target["kind"][0]
            kind = kind if kind in ("bin", "test", "bench", "example", "custom-build") else "lib"
            named = rf"""\Alib\]|\bname\s*=\s*["']{re.escape(target["name"])}["']"""
            has_libtest = not any(re.search(named, part) for part in custom if _is_about(part, kind))
            lacks_features = set(target.get("required-features", ())) - set(enabled) and "--all-features" not in given
            if lacks_features or not (target["test"] or target["doctest"]):
                continue
            files = _files(target["src_path"], folder)
            root, workspace = target["src_path"], metadata["workspace_root"]
            shared = frozenset(seen.intersection(files))
            made = Target(name, folder, kind, target["name"], root, target["edition"], files, True, workspace, shared)
            if target["test"] and (has_libtest or speaks_json) and _is_chosen(made, given):
                seen.update(files)
                yield made._replace(has_libtest=has_libtest)
            if target["doctest"] and kind == "lib" and _is_chosen(made._replace(kind="doc"), given):
                # A doctest's id has the file of the base, which a submission may have moved.
                others = (os.fsdecode(other_module_file(os.fsencode(file))) for file in files)
                yield made._replace(kind="doc", files=[*files, *others])


def _is_about(part: str, kind: str) -> bool:
    header = re.match(r"\[?(\w+)\]", part)
    return header is None or header.group(1) == kind


def _is_chosen(target: Target, given: dict[str, list[str]]) -> bool:
    if not given.keys() & {"--lib", "--doc", "--bin", "--bins", "--test", "--tests", "--all-targets"}:
        return True
    if target.is_doc:
        return "--doc" in given
    whole = {"--tests", "--all-targets", {"lib": "--lib", "bin": "--bins"}.get(target.kind, "")}
    return bool(whole & given.keys()) or target.name in given.get(f"--{target.kind}", ())


def _files(root: str, package: str) -> list[str]:
    """The root comes first. A file too many does no harm, so each module is looked for wherever it might be."""
    found = [os.path.relpath(root)]
    for path in found:
        text, folder = _text(path), os.path.dirname(path)
        folders = {folder, path[:-3]} if path == found[0] or path.endswith("mod.rs") else {path[:-3]}
        folders = folders if any(map(os.path.isdir, folders)) else {folder}
        paths = []
        for given, name, end in _MODULE.findall(text):
            if end == "{":
                folders |= set(filter(os.path.isdir, [os.path.join(above, given or name) for above in folders]))
                continue
            names = [f"{name}.rs", f"{name}/mod.rs"]
            paths += [os.path.join(above, each) for above in sorted(folders) for each in names]
            paths += [os.path.join(above, given) for above in sorted({folder, *folders}) if given]
        for file, modules in _INCLUDED.findall(text):
            paths += [os.path.join(folder, file)] if file else sorted(glob.glob(f"{package}/{modules}/*.rs"))
        real = (os.path.relpath(each) for each in paths if os.path.isfile(each))
        found += [each for each in dict.fromkeys(real) if each not in found]
    return found


def json_lines(text: str) -> Iterator[dict[str, Any]]:
    for line in text.split("\n"):
        if line.startswith("{"):
            with contextlib.suppress(ValueError, RecursionError):
                yield json.loads(line)


def _text(path: str) -> str:
    with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        return file.read()
    return ""
