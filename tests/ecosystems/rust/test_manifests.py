"""What is read from a Rust repository without a sandbox: its manifests, its locks and its doctests."""

import subprocess
import tomllib
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.ecosystems import ecosystem_named
from freshbench.ecosystems.base import CommitTree
from freshbench.ecosystems.crates import Crate, CrateSet, _lock, declared_crates, dependencies, locked_crates
from freshbench.ecosystems.rust import toolchain
from freshbench.ecosystems.rust.dependencies import PublishedCopies, lock_text, removed_crates, sets_in
from freshbench.ecosystems.rust.doctests import _examples, _module
from freshbench.ecosystems.rust.warm_caches import removal_of
from freshbench.ecosystems.rust.workspace import Package, Workspace, workspace_of
from freshbench.model.config import Recipe
from freshbench.sandbox import Layers

NAMES = st.sampled_from(["a", "b-c", "d_e"])
TABLES = ["package", "workspace", "target", "dependencies", "dev-dependencies", "features", "lib"]
KEYS = st.sampled_from([*TABLES, "version", "path", "optional", "members", "exclude", "a"])
VALUES = st.recursive(
    st.sampled_from([True, 1, "", "a", "a/b", "dep:a", "../*"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=10,
)


def package(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "1.0.0"\n{more}'


def workspace(repo, files):
    commit = repo.commit("Files", files)
    layout = ecosystem_named("rust").layout_finder(repo.repository)(repo.repository.entries(commit))
    return Workspace(CommitTree(repo.repository, commit, layout), ["src/lib.rs"])


@given(st.dictionaries(KEYS, VALUES))
def test_a_manifest_may_hold_any_values(manifest):
    made = Package("a/", manifest)
    assert all(isinstance(crate.name + crate.versions, str) for crate in declared_crates(manifest, manifest))
    assert all(isinstance(item, str) for enabled in made.features.values() for item in enabled)
    root = workspace_of(made, {"": Package("", manifest)})
    assert all(folder == "" or folder.endswith("/") for _, folder in made.path_dependencies(root))


@given(st.dictionaries(NAMES, st.just("1")), st.sampled_from(["", "dev-", "build_"]), st.booleans())
def test_only_tables_of_dependencies_count(crates, kind, is_for_a_platform):
    part = {f"{kind}dependencies": crates}
    others = {"lints": {"rust": {"unused_crate_dependencies": {"level": "warn"}}}, "badges": {"dependencies": {"x": 1}}}
    manifest = {**others, **({"target": {"cfg(unix)": part}} if is_for_a_platform else part)}
    assert [name for _, name, _ in dependencies(manifest)] == list(crates)


@given(st.lists(st.dictionaries(NAMES, st.sampled_from(["", "ab" * 32]), min_size=1), min_size=1, max_size=2))
def test_both_locks_keep_versions_and_checksums(rows):
    crates = [frozenset(Crate(name, "=1.0.0+x.1", checksum=digest) for name, digest in row.items()) for row in rows]
    sets = [CrateSet(each, None) for each in crates]
    assert list(sets_in(lock_text(sets))) == sets
    assert set(locked_crates(tomllib.loads(_lock(crates[0])))) == crates[0]


@given(
    st.lists(st.sampled_from(["let a = 1;", "# use b;", "#[derive(Debug)]", "  f();", "// c"]), min_size=1, max_size=4),
    st.sampled_from(["/// ", "    /// ", "//! "]),
    st.sampled_from(["```", "````", "~~~"]),
    st.sampled_from(["", "rust", "no_run", "should_panic", "ignore", "text", "rust,compile_fail"]),
)
def test_a_doctest_is_read_whatever_its_comment_and_fence(lines, mark, fence, words):
    text = "".join(f"{mark}{line}\n" for line in ["About it.", fence + words, *lines, fence])
    found = [(each.item, each.code) for each in _examples(f"{text}#[inline]\npub const fn item() {{}}\n")]
    code = "".join(f"{line.removeprefix('# ')}\n" for line in lines)
    runs = words not in ("ignore", "text", "rust,compile_fail")
    assert found == ([("module" if "!" in mark else "item", code)] if runs else [])


@given(st.lists(st.sampled_from(["\n/// ", "\n//!", "\n/// ```", "~~~", "#", "\r", "fn main(", "crate::", "é"])))
def test_any_comment_gives_modules_with_one_test_each(parts):
    modules = list(map(_module, _examples("".join([*parts, "\n"]))))
    assert all(module.count("fn example()") == 1 for module in modules)


def test_packages_outside_the_workspace_are_the_projects_own(repo):
    files = {"Cargo.toml": package("lib", '[patch.crates-io]\nfork = { path = "fork" }\n[workspace]\n')}
    files |= {f"{name}/Cargo.toml": package(name.split("/")[-1]) for name in ("fork", "sibling", "tests/log")}
    base = workspace(repo, {**files, "helper/Cargo.toml": package("helper", "publish = false\n")})
    fixed = workspace(repo, {"new/Cargo.toml": package("new")})
    asked_for = frozenset(Crate(name, "=1.2.0") for name in ("fork", "helper", "log", "new", "sibling"))
    copies = PublishedCopies(base, fixed, [CrateSet(asked_for, None)])
    assert [crate.name for crate in copies.crates] == ["fork", "new", "sibling"]
    assert list(tomllib.loads(copies.config)["patch"]["crates-io"].values()) == [
        {"package": "sibling", "path": "/testbed/sibling"}
    ]
    assert ([each.name for each in base.members], [each.name for each in base.built]) == (["lib"], ["lib", "fork"])


def test_dependencies_and_features_that_the_fix_removes_are_named(repo):
    before = 'a = { version = "1", features = ["x"] }\nb = "1"\nc = { version = "1", features = ["x", "y"] }\n'
    after = 'c = { version = "2", features = ["x"] }\n[dev-dependencies]\nb = "1"\n'
    base = workspace(repo, {"Cargo.toml": package("lib", f'[dependencies]\n{before}[dev-dependencies]\nd = "1"\n')})
    fixed = workspace(repo, {"Cargo.toml": package("lib", f"[dependencies]\n{after}")})
    assert removed_crates(base, fixed) == ("a", "b", "c/y")


@pytest.mark.parametrize("profile", ["debug", "x86_64-unknown-linux-gnu/debug"])
def test_the_shared_cache_keeps_only_the_output_of_dependencies(tmp_path, profile):
    def unit(name, digest):
        return [f".fingerprint/{name}-{digest}/lib", f"build/{name}-{digest}/output", f"deps/lib{name}-{digest}.rlib"]

    kept = unit("lib-sys", "1" * 16)
    for name in (*kept, *unit("lib", "2" * 16), "incremental/lib/a", "liblib.rlib"):
        (tmp_path / profile / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / profile / name).touch()
    subprocess.run(["sh", "-ec", removal_of(["lib", "a; exit 1"])], cwd=tmp_path, check=True)
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {tmp_path / profile / name for name in kept}


@pytest.mark.parametrize(
    ("library", "pinned", "version", "copies"),
    [("hashbrown", None, "1.84.1", 0), ("hashbrown", "1.96", "1.96.1", 1), ("core", None, "1.96.1", 0)],
)
def test_a_crate_of_the_standard_library_gets_an_earlier_rust(tmp_path, monkeypatch, library, pinned, version, copies):
    layers, path = Layers(tmp_path), f"/opt/rust/lib/rustlib/a-linux-gnu/lib/lib{library}-0a.rlib"
    made = SimpleNamespace(layer=layers.write("rust", ["/opt/rust"], lambda archive: archive.add(path, b"")))
    monkeypatch.setattr(toolchain, "language_layer", lambda *given: (made, given[3][0].replace("*", "1")))
    request = SimpleNamespace(
        environment="1.96",
        tree=SimpleNamespace(date=datetime(2025, 2, 22, tzinfo=UTC)),  # Two days after the release of 1.85.
        context=SimpleNamespace(layers=layers),
        locked=None,
        recipe=Recipe(toolchain=pinned),
    )
    assert toolchain.rust_layer(request, {library})[1:] == (version, [path] * copies)
