"""The package managers: where each comes from, and how it installs from the registry inside a sandbox."""

import re
from typing import NamedTuple

from freshbench.ecosystems.base import CondaLayer, InstallRequest
from freshbench.ecosystems.node.lock_files import berry_format
from freshbench.ecosystems.node.project import NodeProject
from freshbench.ecosystems.toolchain import language_layer

REGISTRY = "http://127.0.0.1:4873"
# The layers keep only the manager, which then runs on the project's version of Node.js.
_UNUSED = re.compile(
    r"/opt/(?:pnpm|yarn)/(?!(?:bin|lib|lib/node_modules)$|bin/(?:pnp[mx]|yarn(?:pkg|\.js)?)$"
    r"|lib/(?:cli|v8-compile-cache)\.js$|lib/node_modules/(?:pnpm|yarn)(?:/|$)).*"
)
NPM_VARIABLES = {"npm_config_update_notifier": "false", "npm_config_audit": "false", "npm_config_fund": "false"}


class PackageManager(NamedTuple):
    name: str
    version: str
    """A range for conda-forge. It is empty for npm, which comes with Node.js."""
    install: str
    """It may depart from the lock, which lacks what the fix adds. The registry has no other versions to offer."""
    variables: dict[str, str]
    """They keep it from fetching another version of itself, in the snapshot too."""

    def layer(self, request: InstallRequest) -> list[CondaLayer]:
        return [language_layer(request, self.name, self.name, [self.version], _UNUSED)[0]] if self.version else []


_NPM_INSTALL = "npm install --ignore-scripts --force"
_NPM = PackageManager("npm", "", f"{_NPM_INSTALL} || {_NPM_INSTALL} --legacy-peer-deps", {})
_PNPM = PackageManager(
    "pnpm",
    "10.*",
    "pnpm install --ignore-scripts --no-frozen-lockfile --package-import-method=copy --reporter=append-only"
    f" --registry={REGISTRY} --no-strict-peer-dependencies --config.engine-strict=false",
    {"npm_config_manage_package_manager_versions": "false", "npm_config_verify_deps_before_run": "false"},
)
_CLASSIC = PackageManager(
    "yarn",
    "1.22.*",
    f"yarn install --ignore-scripts --ignore-engines --non-interactive --no-progress --registry {REGISTRY}",
    {"YARN_IGNORE_PATH": "1", "YARN_IGNORE_ENGINES": "true", "YARN_DISABLE_SELF_UPDATE_CHECK": "true"},
)
_BERRY = PackageManager(
    "yarn",
    "4.*",
    f"YARN_NPM_REGISTRY_SERVER={REGISTRY} YARN_UNSAFE_HTTP_WHITELIST=127.0.0.1 YARN_ENABLE_IMMUTABLE_INSTALLS=false"
    " yarn install --mode=skip-build",
    {
        "YARN_IGNORE_PATH": "1",
        "YARN_NODE_LINKER": "node-modules",
        "YARN_ENABLE_TELEMETRY": "false",
        "YARN_INSTALL_STATE_PATH": "/tmp/yarn-install-state.gz",
    },
)
_LAST_FORMAT_OF_YARN_3 = 6


def manager_of(project: NodeProject) -> PackageManager:
    if project.manager != "yarn":
        return _NPM if project.manager == "npm" else _PNPM
    lock_format = berry_format(project.tree.text(project.lock_file or ""))
    major = project.declared_manager[1] if project.declared_manager else 1
    if lock_format > _LAST_FORMAT_OF_YARN_3 or (major > 3 and not lock_format):
        return _BERRY
    return _BERRY._replace(version="3.*") if lock_format or major > 1 else _CLASSIC
