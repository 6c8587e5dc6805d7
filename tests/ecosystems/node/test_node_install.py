"""Real npm, pnpm and Yarn install from a registry on loopback."""

import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from freshbench.ecosystems.base import CommitTree, InstallRequest
from freshbench.ecosystems.defaults import EcosystemDefaults
from freshbench.ecosystems.node.copies import find_copies
from freshbench.ecosystems.node.install import install
from freshbench.model.change import Layout
from freshbench.model.config import Limits, Recipe
from freshbench.model.errors import InfrastructureError, Rejection
from freshbench.model.snapshot import TESTBED, Environment
from freshbench.sandbox import Archive, Job
from support.npm_registry import NpmRegistry, tarball
from support.sandboxes import AFTER, BEFORE

LAYOUT = Layout(test_dirs=("test",), pattern="test/.*")
ELSEWHERE = "https://mirror.invalid/npm"
TOOL = "#!/usr/bin/env node\nconsole.log(require('leaf'))\n"


@pytest.fixture
def registry(monkeypatch, tmp_path):
    with NpmRegistry().serving() as registry:
        monkeypatch.setenv("npm_config_registry", registry.url)
        monkeypatch.setenv("npm_config_cache", str(tmp_path / "npm-cache"))
        monkeypatch.setenv("npm_config_userconfig", str(tmp_path / "npmrc"))
        monkeypatch.setenv("npm_config_fetch_retries", "0")
        monkeypatch.setenv("npm_config_noproxy", "127.0.0.1")
        registry.publish("leaf", "1.0.0")
        registry.publish("leaf", "1.1.0")
        registry.publish("leaf", "1.2.0", time=AFTER)
        registry.publish("@acme/tool", "1.0.0", {"cli.js": TOOL}, bin={"tool": "cli.js"}, dependencies={"leaf": "^1"})
        yield registry


@dataclass
class Installed:
    bench: object
    repo: object
    request: InstallRequest
    installation: object

    @classmethod
    def of(cls, bench, repo, base, fix=None, changed=("index.js",)):
        def commit(files, date):
            texts = {path: text if isinstance(text, str) else json.dumps(text) for path, text in files.items()}
            return CommitTree(repo.repository, repo.commit("Change", texts, date=date), LAYOUT)

        trees = commit({"index.js": "module.exports = 'work tree'\n", **base}, BEFORE), commit(fix or {}, AFTER)
        repo.git("checkout", "-q", trees[0].commit)
        defaults, recipe = EcosystemDefaults(), Recipe()
        tools = defaults.toolchain(bench.context, bench.system, "", ())
        stack = bench.system.stack.plus(tools.layer)
        stack = stack.model_copy(update={"env": defaults.variables(bench.system, recipe)})
        arguments = bench.context, stack, tools, "24", *trees, changed, trees[0].date, (), recipe, None, None
        return cls(bench, repo, InstallRequest(*arguments), None).again()

    def again(self, **changes):
        with tempfile.TemporaryDirectory() as scratch:
            request = replace(self.request, scratch=Path(scratch), **changes)
            return replace(self, request=request, installation=install(request))

    def sh(self, script):
        stack = self.request.stack.plus(*self.installation.layers)
        stack = stack.model_copy(update={"env": {**stack.env, **self.installation.variables}})
        with self.bench.context.layers.scratch() as path:
            with Archive(path) as archive:
                archive.add_tree(self.repo.path, TESTBED)
                self.installation.add_project(archive)
            outcome = self.bench.runtime.run(stack, Job(["/bin/sh", "-ec", script], Limits(), archives=[path]))
        assert outcome.status == 0, outcome.log + outcome.stdout.decode()
        return outcome.stdout.decode().split()


def npm_lock(registry, manifest, *packages):
    entries = {
        f"node_modules/{name}": {
            **{key: value for key, value in registry.packument(name)["versions"][version].items() if key != "dist"},
            "resolved": f"{ELSEWHERE}/{registry.path(name, version)}",
            "integrity": registry.integrity(name, version),
        }
        for name, version in packages
    }
    return {"package-lock.json": {"lockfileVersion": 3, "packages": {"": manifest, **entries}}}


def lock_of(manager, registry, manifest):
    """Each holds leaf 1.0.0, though 1.1.0 was out."""
    tool, leaf = registry.integrity("@acme/tool", "1.0.0"), registry.integrity("leaf", "1.0.0")
    pnpm = f"""lockfileVersion: '9.0'
settings: {{autoInstallPeers: true, excludeLinksFromLockfile: false}}
importers:
  .:
    devDependencies:
      '@acme/tool': {{specifier: ^1.0.0, version: 1.0.0}}
packages:
  '@acme/tool@1.0.0': {{resolution: {{integrity: {tool}}}, hasBin: true}}
  leaf@1.0.0: {{resolution: {{integrity: {leaf}, tarball: {ELSEWHERE}/leaf/-/leaf-1.0.0.tgz}}}}
snapshots:
  '@acme/tool@1.0.0': {{dependencies: {{leaf: 1.0.0}}}}
  leaf@1.0.0: {{}}
"""
    classic = f"""# yarn lockfile v1

"@acme/tool@^1.0.0":
  version "1.0.0"
  resolved "{ELSEWHERE}/@acme/tool/-/tool-1.0.0.tgz"
  integrity {tool}
  dependencies:
    leaf "^1"

leaf@^1:
  version "1.0.0"
  resolved "{ELSEWHERE}/leaf/-/leaf-1.0.0.tgz"
  integrity {leaf}
"""
    berry = """__metadata:
  version: 8
  cacheKey: 10c0

"@acme/tool@npm:^1.0.0":
  version: 1.0.0
  resolution: "@acme/tool@npm:1.0.0"
  dependencies:
    leaf: "npm:^1"
  bin:
    tool: cli.js
  languageName: node
  linkType: hard

"leaf@npm:^1":
  version: 1.0.0
  resolution: "leaf@npm:1.0.0"
  languageName: node
  linkType: hard

"lib@workspace:.":
  version: 0.0.0-use.local
  resolution: "lib@workspace:."
  dependencies:
    "@acme/tool": "npm:^1.0.0"
  languageName: unknown
  linkType: soft
"""
    return {
        "npm": npm_lock(registry, manifest, ("@acme/tool", "1.0.0"), ("leaf", "1.0.0")),
        "pnpm": {"pnpm-lock.yaml": pnpm},
        "yarn 1": {"yarn.lock": classic},
        "yarn 3": {"yarn.lock": berry.replace("version: 8", "version: 6").replace("10c0", "8").replace('"npm:', '"')},
        "yarn 4": {"yarn.lock": berry},
    }[manager]


@pytest.mark.parametrize("manager", ["npm", "pnpm", "yarn 1", "yarn 3", "yarn 4"])
def test_a_lock_is_installed_exactly_and_scripts_run_offline(local, repo, registry, manager):
    manifest = {"name": "lib", "scripts": {"test": "tool"}, "devDependencies": {"@acme/tool": "^1.0.0"}}
    settings = {
        ".npmrc": f"registry={ELSEWHERE}\n@acme:registry={ELSEWHERE}\n",
        ".yarnrc.yml": f"npmRegistryServer: {ELSEWHERE}\nyarnPath: missing.cjs\n",
    }
    made = Installed.of(local, repo, {"package.json": manifest, **settings, **lock_of(manager, registry, manifest)})
    assert "leaf@1.0.0" in made.sh(f"mkdir -p node_modules/.cache/tool; {manager.split()[0]} test")
    assert made.installation.lock.splitlines()[1:] == [
        f"{name}@1.0.0 {registry.integrity(name, '1.0.0')}" for name in ("@acme/tool", "leaf")
    ]


@pytest.mark.parametrize("manager", ["npm@11.0.0", "pnpm@10.1.0", "yarn@1.22.22", "yarn@4.1.0"])
def test_a_workspace_without_a_lock_gets_the_versions_of_its_date_and_its_own_members(local, repo, registry, manager):
    registry.publish("core", "1.0.0")
    registry.publish("leaf", "2.0.0")
    registry.publish("plugin", "1.0.0", {"index.js": "module.exports = require('core')"}, dependencies={"core": "1"})
    link = "workspace:*" if manager.startswith(("pnpm", "yarn@4")) else "^1"
    needs = {"core": link, "leaf": "^2", "plugin": "*"}
    base = {
        "package.json": {"private": True, "packageManager": manager, "workspaces": ["packages/*"]},
        **({"pnpm-workspace.yaml": "packages: [packages/*]\n"} if manager.startswith("pnpm") else {}),
        "packages/core/package.json": {"name": "core", "version": "2.0.0", "dependencies": {"leaf": "^1"}},
        "packages/core/index.js": "module.exports = 'member+' + require('leaf')",
        "packages/app/package.json": {"name": "app", "version": "1.0.0", "dependencies": needs},
    }
    made = Installed.of(local, repo, base, changed=["packages/core/index.js"])
    shown = made.sh("""cd packages/app; node -p '["core", "plugin", "leaf"].map(require).join(" ")'""")
    assert shown == ["member+leaf@1.1.0", "member+leaf@1.1.0", "leaf@2.0.0"]
    assert made.installation.removed_copies == ("core@1.0.0",)


def test_what_the_fix_adds_is_installed_and_a_rebuild_gets_the_same_layers(local, repo, registry, tmp_path):
    registry.publish("added", "3.0.0", time=AFTER)
    before = {"name": "lib", "dependencies": {"leaf": "^1"}, "devDependencies": {"fork": "github:acme/fork"}}
    after = {**before, "dependencies": {"leaf": "^1", "added": "^3"}}
    base = {"package.json": before, **npm_lock(registry, before, ("leaf", "1.0.0"))}
    fix = {"package.json": after, **npm_lock(registry, after, ("leaf", "1.0.0"), ("added", "3.0.0"))}
    made = Installed.of(local, repo, base, fix)
    first = made.installation
    assert made.sh("""node -p 'require("added") + " " + require("leaf")'""") == ["added@3.0.0", "leaf@1.0.0"]
    assert (first.added_to_build, first.as_of) == (("added@^3",), made.request.fixed.date)
    assert first.notes == ("fork is not installed, because fork is not from a registry.",)

    local.context.layers.remove(first.layers[-1].digest)
    registry.publish("leaf", "1.3.0")
    locked = Environment(python="3.12", conda_packages=(), lock=first.lock, as_of=BEFORE, sources=())
    second = made.again(locked=locked).installation
    assert (second.layers, second.lock) == (first.layers, first.lock)


def test_install_scripts_run_only_in_the_sandbox_and_a_failure_is_a_note(local, repo, registry, tmp_path):
    mark = tmp_path / "ran-on-host"
    script = f"touch {mark}; echo 'module.exports = \"built\"' > index.js"
    registry.publish("built", "1.0.0", scripts={"postinstall": script})
    registry.publish("broken", "1.0.0", scripts={"install": "exit 1"}, optionalDependencies={"mac": "1", "gone": "1"})
    registry.publish("mac", "1.0.0", os=["darwin"])
    manifest = {"scripts": {"preinstall": f"touch {mark}; exit 1"}, "dependencies": {"built": "1", "broken": "1"}}
    made = Installed.of(local, repo, {"package.json": manifest})
    assert made.sh("""node -p 'require("built")'""") == ["built"]
    assert made.installation.notes == ("The install script of broken@1.0.0 failed. It ran without a network.",)
    assert not mark.exists()
    assert registry.path("mac", "1.0.0") not in registry.requests


def test_every_published_copy_becomes_a_link_to_the_work_tree(local, repo, registry):
    """npm bundles this package too."""
    name = "tiny-relative-date"
    registry.publish(name, "1.0.0")
    registry.publish("user", "1.0.0", {"index.js": f"module.exports = require('{name}')"}, dependencies={name: "1"})
    manifest = {"name": name, "devDependencies": {"user": "1", "old": f"npm:{name}@1", name: "^9"}}
    made = Installed.of(local, repo, {"package.json": manifest, "index.js": "module.exports = 'tree'"})
    bundled = f"/opt/node/lib/node_modules/npm/node_modules/{name}"
    assert made.sh(f"""node -p '["user", "old", "{name}", "{bundled}"].map(require).join(" ")'""") == ["tree"] * 4
    assert f"{name}@1.0.0" in made.installation.removed_copies
    assert made.installation.copies({}) == ()
    original = made.installation.conda_layers[0].layer
    assert [copy.path for copy in find_copies(local.context, original, [name])] == [bundled]


@pytest.mark.parametrize(("version", "copies"), [("1.0.0", 1), ("999.0.0", 0)])
def test_a_copy_in_node_itself_must_be_older_than_the_base(local, repo, registry, version, copies):
    made = Installed.of(local, repo, {"package.json": {"name": "acorn", "version": version}})
    assert [copy.split()[0] for copy in made.installation.copies({})] == ["acorn"] * copies


def test_yarn_is_left_out_if_it_holds_the_project(local, repo, registry):
    made = Installed.of(local, repo, {"package.json": {"name": "inquirer", "packageManager": "yarn@1.22.22"}})
    assert [layer.name for layer in made.installation.layers] == ["node", "node_modules"]
    assert made.installation.copies({}) == ()


def test_a_tarball_that_differs_from_the_lock_is_refused(local, repo, registry):
    manifest = {"name": "altered", "dependencies": {"leaf": "1.1.0"}}
    lock = npm_lock(registry, manifest, ("leaf", "1.1.0"))
    registry.publish("leaf", "1.1.0", {"index.js": "altered"})
    with pytest.raises(Rejection, match="differs from the hash"):
        Installed.of(local, repo, {"package.json": manifest, **lock})


@pytest.mark.parametrize(
    ("dependencies", "message"),
    [({"absent": "1"}, "lacks a dependency"), ({"leaf": "1.2.0"}, "lacks a dependency"), ({"a": "1"}, "needs far,")],
)
def test_a_dependency_that_the_registry_did_not_have_is_a_rejection(local, repo, registry, dependencies, message):
    with NpmRegistry().serving() as other:
        other.tarballs["far.tgz"] = tarball({"package.json": '{"name": "far", "version": "1.0.0"}'})
        registry.publish("a", "1.0.0", dependencies={"far": f"{other.url}far.tgz"})
        with pytest.raises(Rejection, match=message):
            Installed.of(local, repo, {"package.json": {"dependencies": dependencies}})
        assert other.requests == []


def test_a_registry_that_refuses_or_is_down_rejects_nothing(local, repo, registry, tmp_path, monkeypatch):
    registry.token = "s3cret"
    registry.publish("private", "1.0.0")
    base = {"package.json": {"dependencies": {"private": "1"}}}
    with NpmRegistry().serving() as stopped:
        pass
    for url, message in ((stopped.url, "ECONNREFUSED"), (registry.url, "401")):
        monkeypatch.setenv("npm_config_registry", url)
        with pytest.raises(InfrastructureError, match=message) as raised:
            Installed.of(local, repo, base)
        assert "127.0.0.1" not in str(raised.value)
    (tmp_path / "npmrc").write_text(f"{registry.url.removeprefix('http:')}:_authToken=s3cret\n")
    lock = Installed.of(local, repo, base).installation.lock
    assert lock == f"# npm\nprivate@1.0.0 {registry.integrity('private', '1.0.0')}\n"


def test_a_development_tool_that_the_registry_lacks_is_left_out_with_a_note(local, repo, registry):
    manifest = {"devDependencies": {"leaf": "1.0.0", "locked": "1", "unlocked": "1"}}
    registry.publish("locked", "1.0.0")
    lock = npm_lock(registry, manifest, ("leaf", "1.0.0"), ("locked", "1.0.0"))
    lock["package-lock.json"]["packages"]["node_modules/locked"]["version"] = "1.5.0"
    made = Installed.of(local, repo, {"package.json": manifest, **lock})
    assert made.sh("ls node_modules") == ["leaf"]
    assert made.installation.notes == (
        "locked is not installed, because the registry lacks locked@1.5.0.",
        "unlocked is not installed, because the registry lacks unlocked@1.",
    )
