"""Choose the variables that the tests need. Every command in a snapshot gets them, the grader's too."""

import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from freshbench.ecosystems.python.ci.files import UNKNOWN, Files, text_of
from freshbench.ecosystems.python.ci.trace import Script, Variable
from freshbench.ecosystems.python.project import strings
from freshbench.ecosystems.python.system_packages import OTHER_SERVICES, PORTS, service_of
from freshbench.model.snapshot import TESTBED

MAX_VALUE = 1000
_NEVER = re.compile(
    # Those that steer the shell, the loader, git, Python, installers, compilers or the test runner.
    r"PATH|HOME|USER|OS|SHELL\w*|BASH\w*|ENV|IFS|CDPATH|PS\d|PWD|TE?MP(DIR)?|TZ\w*|LANG(UAGE)?|TERM|COLUMNS|LINES|DISPLAY"
    r"|(LD|DYLD|GIT|PIP|UV|FRESHBENCH|LC|XDG|SSH|SSL|OPENSSL|GCONV|GLIBC|MALLOC|NODE|VIRTUAL|CONDA|POETRY|PDM|HATCH)_\w*"
    r"|_\w*|(PYTHON|PYTEST|TOX|NOX|VIRTUALENV|SETUPTOOLS|CARGO|RUST|CMAKE|MESON|CIBW|PERL)\w*|LOCPATH|CC|CXX|FC|LD|AR"
    r"|\w*(FLAGS|PROXY|COLOU?R|COVERAGE|CODECOV|COVERALLS|TERMINAL)\w*|(GITHUB|GH|RUNNER|ACTIONS|TRAVIS)(_\w*)?"
    # Secrets. Django does not start without its SECRET_KEY, and a literal one is no secret.
    r"|\w*(TOKEN|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY)\w*|(?!(DJANGO_)?SECRET_KEY$)\w*SECRET\w*"
    # Switches for compiled extensions, and for tests that are slow or need the network.
    r"|\w*(EXTENSION|CYTHON|MYPYC|SPEEDUP|PURE_?PY|SLOW|NETWORK|INTEGRATION|INTERNET|ONLINE|SELENIUM|BENCHMARK)\w*"
    r"|(\w*_)?(CI|COV|C?EXTS?|NOC?EXT|PURE|IMPL|IMPLEMENTATION|E2E|LIVE|REMOTE|EXTERNAL|EXPENSIVE|LONG)(_\w*)?",
    re.IGNORECASE,
)
_READ_BY_LIBRARIES = re.compile(
    r"(DJANGO|POSTGRES|DATABASE|FLASK|JAX|KERAS|SDL|JUPYTER)_\w+|PG(HOST|PORT|USER|PASSWORD|DATABASE)"
    r"|MPLBACKEND|QT_(QPA_PLATFORM|API)|AWS_(DEFAULT_)?REGION|BOTO_CONFIG|REDIS_(HOST|PORT|DB)"
)
_OTHER_PORT = re.compile(r"\b(3306|1433|1521|27017|5672|9092|9200|11211)\b")
_REMOTE_URL = re.compile(r"://(?!([^/@]*+@)?(localhost|127\.0\.0\.1)\b|/|:memory:|$)")


def on_loopback(at: Script, services: Mapping[str, dict[str, Any]]) -> Script:
    """Rewrite the host names and published ports of a job's service containers."""
    env = {}
    for name, (value, source) in at.env.items():
        for host, settings in services.items():
            service = service_of(text_of(settings.get("image")))
            local = "localhost" if service else UNKNOWN
            if value == host and re.search("HOST|SERVER|ADDR", name):
                value = local
            value = re.sub(
                rf"(@|//|host=|^(?=[\w-]+:\d)){re.escape(host)}(?=:\d+(?![\w@])|[/ ]|$)", rf"\1{local}", value
            )
            for published in re.findall(r"(\d{2,5}):\d+\b", " ".join(strings(settings.get("ports")))):
                before = r"^|:|port=" if "PORT" in name else r":|port="
                value = re.sub(rf"({before}){published}\b", rf"\g<1>{PORTS[service] if service else UNKNOWN}", value)
        env[name] = Variable(value, source)
    return replace(at, env=env)


def is_safe(name: str, value: str, services: Collection[str]) -> bool:
    if not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII) or _NEVER.fullmatch(name):
        return False
    if not 0 < len(value) <= MAX_VALUE or not value.isprintable() or re.search(rf"[{UNKNOWN}$`]|^~", value):
        return False
    if value.startswith("/") and not re.fullmatch(rf"{TESTBED}(/.*)?|/dev/null", posixpath.normpath(value)):
        return False
    if OTHER_SERVICES.search(f"{name} {value}") or _OTHER_PORT.search(value) or _REMOTE_URL.search(value):
        return False
    service = service_of(f"{name} {value}".lower().replace("_", " ")) or ("postgresql" if name[:2] == "PG" else None)
    return service is None or service in services or name == "DJANGO_SETTINGS_MODULE"


def _mentioned(files: Files, names: Collection[str]) -> set[str]:
    """Those of the names that the project's Python code holds as strings."""
    if not names:
        return set()
    paths = [path for path in files.project.files if path.endswith(".py") and path != "noxfile.py"]
    blobs = files.project.repo.blobs(files.project.files[path] for path in paths)
    quoted = (re.findall(rb"""["'](\w+)["']""", content or b"") for _, content in blobs)
    return {name.decode() for found in quoted for name in found if name.decode() in names}


def needed_variables(files: Files, at: Script, services: Collection[str]) -> dict[str, Variable]:
    """Keep the harmless literals that the project's code, or a library that it may use, reads."""
    safe = {name: found for name, found in at.env.items() if found.source and is_safe(name, found.value, services)}
    prefixes = tuple(f"{module.upper()}_" for module in files.project.modules)
    unclear = [
        name
        for name, found in safe.items()
        if not (_READ_BY_LIBRARIES.fullmatch(name) or name.startswith(prefixes) or "://" in found.value)
    ]
    unread = set(unclear) - _mentioned(files, set(unclear))
    kept = {name: found for name, found in safe.items() if name not in unread}
    value, source = at.env.get("PYTHONPATH", Variable("", ""))
    found = dict.fromkeys(files.find(at.cwd, part) for part in value.split(":"))
    folders = [posixpath.normpath(f"{TESTBED}/{path}") for path in found if path in files.folders and ":" not in path]
    if folders and source:
        kept["PYTHONPATH"] = Variable(":".join(folders), source)
    return kept
