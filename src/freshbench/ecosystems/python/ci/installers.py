"""What the commands of pip, uv, Poetry, PDM, apt, conda and Docker install or start."""

import re
from collections.abc import Iterable, Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from freshbench.ecosystems.python.chosen_requirements import applicable, marker_values
from freshbench.ecosystems.python.ci.files import UNKNOWN, Files, items, scalars, text_of
from freshbench.ecosystems.python.ci.shell import Arguments
from freshbench.ecosystems.python.ci.trace import Script, is_unwanted
from freshbench.ecosystems.python.project import matches, strings, table
from freshbench.ecosystems.python.system_packages import PORTS, SYSTEM_PACKAGES, from_debian, service_of

Needs = Iterator[tuple[str, str]]
"""Pairs of a field of `Recipe` and a value."""
VALUED = (
    "-r --requirement --requirements -c --constraint --constraints -e --editable -i --index-url --extra-index-url"
    " --index --default-index -f --find-links -t --target --prefix --only-binary --no-binary -C --config-setting"
    " --config-settings --upgrade-strategy --progress-bar --timeout --retries --cache-dir --trusted-host --report"
    " --build-constraint -p --python --resolution --prerelease --exclude-newer --index-strategy --link-mode --color"
    " --group --only-group --no-group --extra --no-extra --package --directory --project --env-file --from --spec"
    " -w --with --with-editable --with-requirements --no-install-package --reinstall-package -P --upgrade-package"
    " --no-build-isolation-package --no-binary-package --torch-backend -E --extras --without --only -G -L --lockfile"
    " --root-user-action --use-feature --use-deprecated --exists-action --log --proxy --cert --client-cert --root --src"
    " --platform --python-version --python-platform --implementation --abi --global-option --install-option -b"
    " --build-constraints --override --overrides --excludes --keyring-provider --fork-strategy --upgrade-group"
    " --exclude-newer-package --refresh-package --no-build-package --config-settings-package --config-file"
    " --allow-insecure-host --resume-retries --uploaded-prior-to --output-format"
)
"""The options that take a value. A value that is mistaken for an operand would be installed as a package."""
_NOT_FOR_TESTS = re.compile(
    r"(tox|nox|uv|poetry|pdm|hatch|flake8|sphinx|mkdocs|types|pre-commit|codecov|codacy)(-.*)?|pipx?|pipenv|pip-tools"
    r"|setuptools|wheel|build|twine|virtualenv|flit|invoke|poethepoet|rust-just|ruff|black|isort|pylint|mypy|pyright"
    r"|ty|pyflakes|pycodestyle|pydocstyle|bandit|codespell|check-manifest|(python-)?coveralls|smokeshow|diff-cover"
    r"|pytest-(sugar|github-actions-.*|codspeed)"
)


def _lists(files: Files, key: str, names: Iterable[str]) -> Needs:
    return ((key, name) for name in names if not is_unwanted(files, name))


def _extras(files: Files, folder: str) -> list[str]:
    tables = [("project", "optional-dependencies"), ("tool", "poetry", "extras")]
    return [name for keys in tables for name in files.pyproject(folder, *keys)]


def _named(files: Files, name: str) -> list[str]:
    """The folders of the repository's packages with this name."""
    folders = [".", *(folder.rstrip("/") for folder in files.project.subprojects)]
    return [folder for folder in folders if canonicalize_name(files.name_of(folder)) == canonicalize_name(name)]


def _released(requirement: Requirement) -> str:
    """CI asks for `>=5.1a1,<5.2` to try a series before it is out. `<5.2` gives that series only once it is."""
    bounds = (bound for bound in requirement.specifier if not (bound.operator == ">=" and bound.prereleases))
    requirement.specifier = SpecifierSet(",".join(map(str, bounds)))
    return str(requirement)


def _target(files: Files, at: Script, word: str) -> Needs:
    """One operand of `pip install`: a local folder, a wheel built from the repository, or a requirement."""
    files.spend(word)
    extras = re.search(r"\[([\w, .-]*+)\]", word)
    path = (word.replace(extras[0], "") if extras else word).rpartition("@")[2].strip()
    folder = files.find(at.cwd, re.sub(r"^file:(//)?", "", path))
    is_path = bool(re.search(r"^\.|/", path))
    if folder and is_path and files.find(folder, "pyproject.toml", "setup.py"):
        own = [folder]
    elif "://" not in path and re.search(rf"\.whl$|\.tar\.gz$|^(\./)?dist/|^{UNKNOWN}$", path):
        own = [files.package_of(at.cwd)] if extras or path != UNKNOWN else []
    else:
        try:
            requirement = Requirement(word)
        except InvalidRequirement:
            return
        own = _named(files, requirement.name)
        if not (own or requirement.url or _NOT_FOR_TESTS.fullmatch(canonicalize_name(requirement.name))):
            applying = applicable([word], marker_values(f"{files.python}.0", "linux/amd64"))
            yield from (("optional_packages", _released(found)) for found in applying)
    yield from (("subprojects", folder) for folder in own)
    if own and extras:
        yield from _lists(files, "extras", extras[1].replace(",", " ").split())


def _requirement_files(files: Files, at: Script, names: Iterable[str]) -> Needs:
    for name in names:
        path = files.find(at.cwd, name)
        if path == "pyproject.toml" or path not in files.project.files or is_unwanted(files, path):
            continue
        yield "requirement_files", path
        files.spend(files.text(path))
        for editable, local in re.findall(r"^(?:-e|--editable)[ =]*+(\S+)|^(\.\S*|[\w-]+/\S+)", files.text(path), re.M):
            if "://" not in editable + local:
                yield from _target(files, at, f"./{(editable or local).removeprefix('file:')}")


def pip(files: Files, at: Script, args: Arguments) -> Needs:
    for word in args.operands:
        yield from _target(files, at, word)
    for word in args.values("-e --editable"):
        yield from _target(files, at, word if re.match(r"[./]|.*[:@]", word) else f"./{word}")
    yield from _requirement_files(files, at, args.values("-r --requirement --requirements"))
    yield from _lists(files, "groups", (name.rpartition(":")[2] for name in args.values("--group")))
    yield from _lists(files, "extras", _extras(files, at.cwd) if args.has("--all-extras") else args.names("--extra"))


def uv_with(files: Files, at: Script, args: Arguments) -> Needs:
    for value in args.values("-w --with --with-editable"):
        for word in re.split(r",(?=[A-Za-z])(?![\w,-]*+\])", value):
            yield from _target(files, at, word)
    yield from _requirement_files(files, at, args.values("--with-requirements"))


def uv_sync(files: Files, at: Script, args: Arguments) -> Needs:
    folder = files.package_of(files.find(at.cwd, *args.values("--project"), "."))
    folder = next((found for name in args.values("--package") for found in _named(files, name)), folder)
    settings, declared = files.pyproject(folder, "tool", "uv"), list(files.pyproject(folder, "dependency-groups"))
    declared += ["dev"] if "dev-dependencies" in settings else []
    default = settings.get("default-groups", ["dev"])
    groups = declared if args.has("--all-groups") or default == "all" else strings(default)
    if args.has("--no-default-groups --only-group") and not args.has("--all-groups"):
        groups = []
    without = args.names("--no-group") + (["dev"] if args.has("--no-dev") else [])
    groups = [name for name in groups if name in declared and name not in without]
    yield from _lists(files, "groups", [*groups, *args.names("--group --only-group")])
    extras = _extras(files, folder) if args.has("--all-extras") else args.names("--extra")
    yield from _lists(files, "extras", (name for name in extras if name not in args.names("--no-extra")))
    if files.pyproject(folder, "project") and not args.has("--only-group"):
        yield "subprojects", folder
    if args.has("--all-packages"):
        members = strings(table(settings, "workspace").get("members"))
        for member in (path.rstrip("/") for path in files.project.subprojects):
            if any(matches(member.removeprefix(f"{folder}/"), pattern) for pattern in members):
                yield "subprojects", member


def poetry(files: Files, at: Script, args: Arguments) -> Needs:
    folder = files.package_of(at.cwd)
    settings = files.pyproject(folder, "tool", "poetry")
    declared = {**files.pyproject(folder, "dependency-groups"), **table(settings, "group")}
    declared |= {"dev": {}} if "dev-dependencies" in settings else {}
    groups = [name for name in declared if args.has("--all-groups") or not table(declared[name]).get("optional")]
    groups = args.names("--only") or [*groups, *args.names("--with")]
    without = ["main", *args.names("--without"), *(["dev"] if args.has("--no-dev") else [])]
    yield from _lists(files, "groups", (name for name in groups if name not in without))
    extras = _extras(files, folder) if args.has("--all-extras") else args.names("-E --extras")
    yield from _lists(files, "extras", extras)
    yield "subprojects", folder


def pdm(files: Files, at: Script, args: Arguments) -> Needs:
    folder = files.package_of(at.cwd)
    named = args.names("-G --group --with")
    groups = [
        *files.pyproject(folder, "dependency-groups"),
        *files.pyproject(folder, "tool", "pdm", "dev-dependencies"),
    ]
    if args.has("--prod --production"):
        groups = []
    groups = [name for name in groups if name in named] or groups
    extras = [name for name in _extras(files, folder) if name in named or ":all" in named]
    for key, names in (("groups", groups), ("extras", extras)):
        yield from _lists(files, key, (name for name in names if name not in args.names("--without")))
    yield "subprojects", folder


def system(names: Iterable[str]) -> Needs:
    """Packages of apt or conda."""
    for name in names:
        name = re.split("[=<>]", name)[0]
        tool = name if name in SYSTEM_PACKAGES and SYSTEM_PACKAGES[name].debian else from_debian(name)
        if tool:
            yield "tools", tool
        elif re.fullmatch(r"postgresql(-\d+)?|(redis|valkey)(-server)?", name):
            yield "services", str(service_of(name))


def container(image: str, env: dict[str, str]) -> Needs:
    """A service that cannot be started is named too, so that its job ranks lower."""
    service = service_of(image)
    yield "services", service or image
    for name in ("POSTGRES_USER", "POSTGRES_PASSWORD", "POSTGRES_DB"):
        if service == "postgresql" and name in env:
            yield "env", f"{name}={env[name]}"


def docker(files: Files, at: Script, words: list[str]) -> Needs:
    if words[:1] == ["run"]:
        valued = "-e --env -p --publish -v --volume --name --network --health-cmd --health-interval --health-timeout"
        args = Arguments(words[1:], f"{valued} --health-retries -u --user -w --mount --tmpfs", stop_at_operand=True)
        if args.operands and service_of(args.operands[0]):
            yield from container(args.operands[0], dict(pair.partition("=")[::2] for pair in args.values("-e --env")))
    elif words[:1] == ["compose"] and "up" in words:
        names = [f"{stem}.{ending}" for stem in ("compose", "docker-compose") for ending in ("yaml", "yml")]
        path = files.find(at.cwd, *(Arguments(words, "-f --file").values("-f --file") or names))
        for name, settings in table(files.yaml(path), "services").items():
            service = service_of(f"{name} {text_of(table(settings).get('image')).partition('/client')[0]}")
            ports = items(table(settings).get("ports"))
            # Tests that expect another port would not find ours.
            if service and any(text_of(port).startswith(f"{PORTS[service]}:") for port in ports):
                env = table(settings).get("environment")
                yield from container(service, scalars(env) or dict(pair.partition("=")[::2] for pair in strings(env)))
