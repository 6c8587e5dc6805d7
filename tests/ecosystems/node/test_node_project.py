"""Reading a project's manifests and lock files, and choosing its version of Node.js."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from freshbench.ecosystems.base import ChangeSetup
from freshbench.ecosystems.node.lock_files import Package, lock_text, locked_packages, recorded_packages, with_registry
from freshbench.ecosystems.node.managers import manager_of
from freshbench.ecosystems.node.manifests import Manifests
from freshbench.ecosystems.node.project import SECTIONS, NodeProject
from freshbench.ecosystems.node.versions import OLDEST, node_versions
from freshbench.model.change import Layout
from freshbench.model.config import Recipe
from freshbench.model.errors import Rejection

HASH = "sha512-QUJD"


def tree_of(files, date="2026-02-01"):
    texts = {path: text if isinstance(text, str) else json.dumps(text) for path, text in files.items()}
    return SimpleNamespace(
        files=texts,
        layout=Layout(test_dirs=("test",), pattern="(?:.*/)?test/.*"),
        date=datetime.fromisoformat(date).replace(tzinfo=UTC),
        text=lambda path: texts.get(path, ""),
        contents=lambda paths: [texts[path].encode() for path in paths],
    )


def project_of(files, changed="index.js"):
    return NodeProject(tree_of(files), [changed])


def versions_of(files, date="2026-02-01", **recipe):
    tree = tree_of({"package.json": {}, **files}, date)
    return node_versions(ChangeSetup(tree, tree, ["index.js"], "", Recipe(**recipe)))


@pytest.mark.parametrize(
    ("engines", "date", "expected"),
    [
        (None, "2026-02-01", ["24", "22"]),
        (">= 14", "2025-06-01", ["22", "20"]),
        (">=18", "2026-12-01", ["26", "24"]),
        (">=26", "2026-06-01", ["26", "27"]),
        ("^20.19.0 || ^22.12", "2026-02-01", ["22", "20"]),
        (">=18 <23", "2026-02-01", ["22", "20"]),
        ("18 - 20", "2026-02-01", ["20", "24"]),
        ("16.x", "2026-02-01", ["20", "24"]),
    ],
)
def test_a_range_gives_the_long_term_version_of_the_date(engines, date, expected):
    assert versions_of({"package.json": {"engines": {"node": engines}}}, date) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({".nvmrc": "# pinned\nv22.12.0\n"}, ["22.12.0", "24"]),
        ({".nvmrc": "lts/Jod"}, ["22", "24"]),
        ({".nvmrc": "lts/*"}, ["24", "22"]),
        ({".node-version": "16"}, ["20", "24"]),
        ({"package.json": {"volta": {"node": "24.3.0"}}}, ["24.3.0", "22"]),
        ({"package.json": {"devEngines": {"runtime": [{"name": "node", "version": "^22"}]}}}, ["22", "24"]),
    ],
)
def test_a_pinned_version_comes_first_unless_the_recipe_names_one(files, expected):
    assert versions_of(files) == expected
    assert versions_of(files, toolchain="26") == ["26"]


def test_a_change_belongs_to_the_workspace_that_lists_its_package():
    scripts = {"scripts": {}}
    files = {
        "package.json": {"name": "top", "private": True, "workspaces": ["./{libs,apps}/**", "!**/test/**"]},
        "libs/a/package.json": {"name": "a", "dependencies": {"b": "file:../../vendor/b"}},
        "libs/a/test/fixture/package.json": {"name": "fixture", **scripts},
        "apps/site/package.json": {"name": "debug", "private": True},
        "vendor/b/package.json": {"name": "b"},
        "tools/package.json": scripts,
        "tools/esm/package.json": {"type": "module"},
    }
    member = project_of(files, "libs/a/test/fixture/index.js")
    assert (member.root, member.changed) == ("", ["libs/a/"])
    assert member.members == ["", "apps/site/", "libs/a/", "vendor/b/"]
    assert member.folder_of == {"a": "libs/a/", "b": "vendor/b/"}
    assert project_of(files, "tools/esm/index.js").members == ["tools/"]
    assert project_of(files, "tools/esm/index.js").folder_of == member.folder_of


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, ("npm", "")),
        ({"yarn.lock": "", "package.json": {"packageManager": "pnpm@9.1.0+sha512.0"}}, ("pnpm", "10.*")),
        ({"yarn.lock": "# yarn lockfile v1"}, ("yarn", "1.22.*")),
        ({"yarn.lock": "__metadata:\n  version: 6"}, ("yarn", "3.*")),
        ({"package.json": {"packageManager": "yarn@4.0.0"}}, ("yarn", "4.*")),
    ],
)
def test_the_manager_follows_from_the_manifest_or_the_lock(files, expected):
    assert manager_of(project_of({"package.json": {}, **files}))[:2] == expected


@pytest.mark.parametrize(
    "files",
    [
        {
            "package-lock.json": {
                "dependencies": {
                    "git": {
                        "version": "github:a/b#1",
                        "dependencies": {"alias": {"version": "npm:@s/a@1.0.0-rc.1", "integrity": f"sha1-QQ== {HASH}"}},
                    }
                }
            }
        },
        {
            "npm-shrinkwrap.json": {
                "packages": {
                    "node_modules/x/node_modules/alias": {"name": "@s/a", "version": "1.0.0-rc.1", "integrity": HASH},
                    "node_modules/member": {"link": True},
                    "node_modules/far": {"version": "1.0.0", "resolved": "https://far.invalid/far.tgz"},
                }
            }
        },
        {"pnpm-lock.yaml": {"packages": {"/@s/a/1.0.0-rc.1_b@2.0.0": {"resolution": {"integrity": HASH}}}}},
        {"pnpm-lock.yaml": {"packages": {"/@s/a@1.0.0-rc.1(b@2.0.0)": {"resolution": {"integrity": HASH}}}}},
        {"yarn.lock": f'x@1:\r\n  resolved "https://m.invalid/@s%2fa/-/a-1.0.0-rc.1.tgz#0"\r\n  integrity {HASH}\r\n'},
    ],
)
def test_older_lock_formats_and_aliases_are_read(files):
    expected = Package(name="@s/a", version="1.0.0-rc.1", integrity=HASH)
    assert locked_packages(project_of({"package.json": {}, **files})) == [expected]


def test_a_mirror_and_its_login_are_replaced_in_a_lock():
    text = '"https://me:pw@m.invalid/api/npm/@s/a-1/-/@s/a-1-2.0.0.tgz", "https://m.invalid/download/@s/b/1.0.0/ab12"'
    assert with_registry(text, "R") == '"R/@s/a-1/-/a-1-2.0.0.tgz", "R/@s/b/-/b-1.0.0.tgz"'


def test_the_recorded_lock_reads_back():
    packages = (Package(name="@s/a", version="1.0.0+b", integrity=HASH, tags=("next",)),)
    assert recorded_packages(lock_text("npm", packages, ["far"])) == packages


def test_the_manager_gets_no_source_script_or_address():
    manifest = {"scripts": {"prepare": "x"}, "dependencies": {"a": "catalog:"}, "resolutions": {"**/@s/b/c": "2"}}
    base = project_of(
        {
            "package.json": manifest,
            "index.js": "source",
            ".npmrc": "registry=far\n//far/:_authToken=far\npublic-hoist-pattern[]=*\n",
            "pnpm-workspace.yaml": {"catalog": {"a": "^1"}, "registry": "far"},
        }
    )
    manifests = Manifests(base, base)
    sent = b"".join(manifests.files(()).values())
    assert [word for word in (b"source", b"prepare", b"far", b"public-hoist") if word in sent] == [b"public-hoist"]
    assert [(each.name, each.spec) for each in (*manifests.dependencies, *manifests.overrides)] == [
        ("a", "^1"),
        ("c", "2"),
    ]


WORDS = st.sampled_from(
    [
        *SECTIONS,
        *("name", "bin", "workspaces", "packages", "overrides", "engines", "node", "version", "resolution"),
        *("a", "node_modules/a", "a@1.0.0", "1.0.0", "**", ".", "..", "file:..", "catalog:", "\ud800", ""),
    ]
)
DOCUMENTS = st.dictionaries(
    WORDS,
    st.recursive(WORDS | st.none() | st.integers(), lambda v: st.lists(v) | st.dictionaries(WORDS, v), max_leaves=6),
)


@settings(max_examples=30)
@example({"dependencies": {"a": "\ud800"}, "overrides": {"a": "\ud800"}}, {}, "yarn.lock")
@given(DOCUMENTS, DOCUMENTS, st.sampled_from(["package-lock.json", "pnpm-lock.yaml", "yarn.lock"]))
def test_any_manifest_and_lock_is_read_or_rejected(manifest, lock, lock_name):
    files = {"package.json": manifest, "a/package.json": lock, lock_name: lock}
    project = project_of(files)
    assert all(int(version.partition(".")[0]) >= OLDEST for version in versions_of(files))
    manifests = Manifests(project, project_of({"package.json": lock}))
    assert "package.json" in manifests.files(())
    for requirement in (*map(manifests.requirement, manifests.dependencies), *manifests.overrides):
        assert requirement.model_dump_json()
    with suppress(Rejection):
        assert all(package.name and package.version for package in locked_packages(project))
