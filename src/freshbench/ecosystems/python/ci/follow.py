"""Follow a script through the task runners and scripts that it calls. Nothing is run."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from freshbench.ecosystems.python.ci import installers
from freshbench.ecosystems.python.ci.files import UNKNOWN, Files
from freshbench.ecosystems.python.ci.newest import best_of
from freshbench.ecosystems.python.ci.python_tasks import invoke, nox
from freshbench.ecosystems.python.ci.shell import Arguments, commands
from freshbench.ecosystems.python.ci.task_runners import hatch, just, make, pyproject_task
from freshbench.ecosystems.python.ci.test_commands import django_run, pytest_run, script_run
from freshbench.ecosystems.python.ci.tox import tox
from freshbench.ecosystems.python.ci.trace import Need, Run, Script, Trace, Variable, is_unwanted, rank
from freshbench.ecosystems.python.project import UNREADABLE
from freshbench.model.snapshot import TESTBED

MAX_CALLS = 10
"""How deep scripts may call each other."""
_RUNNERS: dict[str, Callable[[Files, Script, list[str]], Iterator[Script]]] = {
    "tox": tox,
    "nox": nox,
    "make": make,
    "just": just,
    "hatch": hatch,
    "invoke": invoke,
    "inv": invoke,
    "poe": partial(pyproject_task, tool="poe"),
    "task": partial(pyproject_task, tool="task"),
}
_WRAPPERS = {"sudo", "env", "exec", "nice", "xvfb-run", "dbus-run-session", "catchsegv", "timeout", "retry"}
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_OF_THE_MACHINE = ("tools", "services", "env")


class Follower:
    """Adds what one job or one chain of commands needs to `trace`."""

    def __init__(self, files: Files, callers: tuple[tuple[str, str], ...] = ()) -> None:
        self.files, self.callers = files, callers
        self.trace = Trace()
        self.job_env: dict[str, Variable] = {}
        """What the scripts wrote to $GITHUB_ENV."""

    def need(self, at: Script, needs: Iterable[tuple[str, str]]) -> None:
        self.trace.events += [Need(at.source, key, value) for key, value in needs]

    def follow(self, at: Script) -> Script:
        """Return the state in which the script ends."""
        outer: list[Script] = []
        text = re.sub(r"\$\{?GITHUB_ENV\}?", "GITHUB_ENV", at.text)
        self.files.spend(text)
        for words in commands(text, lambda: at):  # noqa: B023 (it must see the latest state)
            self.files.spend(" ".join([*words, *at.env]))
            if words == ["("] or words[0] == "pushd":
                outer.append(at)
            if words in ([")"], ["popd"]):
                at = outer.pop() if outer else at
            elif words[0] == "echo" and words[-1] == "GITHUB_ENV" and (found := _ASSIGNMENT.fullmatch(words[1])):
                self.job_env[found[1]] = Variable(" ".join([found[2], *words[2:-2]]), at.source)
            else:
                end = next((i for i, word in enumerate(words) if re.fullmatch(r"\d?[<>]+&?", word)), None)
                at = self._builtin(at, words[:end])
        return at

    def _builtin(self, at: Script, words: list[str]) -> Script:
        """Apply a command that changes the shell's state, or else pass it on."""
        pairs = {found[1]: found[2] for found in map(_ASSIGNMENT.fullmatch, words) if found}
        match words:
            case ["cd" | "pushd", folder]:
                # Scripts often go to the top by way of their own path.
                found = "." if folder.startswith(UNKNOWN) and at.source.endswith(".sh") else ""
                found = self.files.find(at.cwd, folder) or found
                return replace(at, cwd=found or posixpath.normpath(posixpath.join(at.cwd, folder)))
            case ["export", *names]:
                return at.setting({name: at.value(name) for name in names if name in at.env} | pairs)
            case ["eval", *rest]:
                self._choose([at.then(" ".join(rest), at.source)])
                return at
            case ["unset", *names]:
                return replace(at, env={name: value for name, value in at.env.items() if name not in names})
            case ["source" | ".", path, *rest]:
                return replace(at, env=self._shell_script(at, self.files.find(at.cwd, path), rest).env)
            case _ if all(map(_ASSIGNMENT.fullmatch, words)):
                return at.setting(pairs, exported=False)
        self._command(at, words)
        return at

    def _command(self, at: Script, words: list[str]) -> None:
        while words and (found := _ASSIGNMENT.fullmatch(words[0])):
            at, words = at.setting({found[1]: found[2]}), words[1:]
        if not words:
            return
        files, path = self.files, self.files.find(at.cwd, words[0])
        program = re.sub(r"(?<=python)[\d.]+$|(?<=pip)[\d.]+$|@.*", "", posixpath.basename(words[0]).strip(UNKNOWN))
        match [program, *words[1:]]:
            case [_, *rest] if "/" in words[0] and path in files.project.files:
                if path.endswith(".py") or "python" in files.text(path).partition("\n")[0]:
                    self._python(at, words)
                else:
                    self._shell_script(at, path, rest)
            case [wrapper, *rest] if wrapper in _WRAPPERS:
                inner = Arguments(rest, "-u -s -n", stop_at_operand=True)
                self._command(at, (inner.operands or inner.rest)[wrapper == "timeout" :])
            case ["bash" | "sh", *rest]:
                args = Arguments(rest, "-c -o", stop_at_operand=True)
                self._choose([at.then(text, at.source) for text in args.values("-c")])
                self._shell_script(at, files.find(at.cwd, *args.operands[:1]), args.operands[1:])
            case ["python", *rest] | ["coverage", "run", *rest] | ["", "-m", *rest]:
                self._python(at, rest if program else words[1:])
            case ["pytest" | "py.test", *rest]:
                self._run(pytest_run(files, at, rest))
            case ["django" | "django-admin" | "django-admin.py", *rest]:
                self._run(django_run(at, rest))
            case ["unittest" | "nosetests" | "nose2" | "trial" | "twisted.trial" | "stestr" | "green", *_]:
                self._run(Run(at))
            case [runner, *rest] if runner in _RUNNERS:
                with suppress(*UNREADABLE):
                    self._choose(_RUNNERS[runner](files, at, rest))
            case ["uvx", *rest] | ["uv", "tool", "run", *rest] | ["pipx", "run", *rest]:
                args = Arguments(rest, installers.VALUED, stop_at_operand=True)
                self._command(at, [re.sub(r"\[.*|==.*", "", word) for word in args.operands[:1]] + args.operands[1:])
            case ["uv" | "pip" | "poetry" | "pdm" | "pipenv" | "rye", *rest]:
                self._package_manager(at, program, rest)
            case ["apt" | "apt-get" | "conda" | "mamba" | "micromamba", *rest] if {"install", "create"} & set(rest):
                self.need(at, installers.system(rest))
            case ["conda" | "mamba" | "micromamba" | "pixi", "run", *rest]:
                self._command(at, Arguments(rest, "-n --name -p -e", stop_at_operand=True).operands)
            case ["docker" | "docker-compose", *rest]:
                self.need(at, installers.docker(files, at, rest if program == "docker" else ["compose", *rest]))
            case ["redis-server" | "valkey-server" | "pg_ctl" | "pg_ctlcluster", *_]:
                self.need(at, [("services", "postgresql" if program.startswith("pg") else "redis")])
            case ["systemctl" | "service", *rest] if "start" in rest:
                self.need(at, installers.system(word.removesuffix(".service") for word in rest))

    def _package_manager(self, at: Script, program: str, words: list[str]) -> None:
        before = Arguments(words, installers.VALUED, stop_at_operand=True)
        if before.operands[:1] == ["pip"]:
            program, before = "pip", Arguments(before.operands[1:], "", stop_at_operand=True)
        action, *rest = before.operands or [""]
        rest = [part for word in rest for part in (["-d", f"-{word[2:]}"] if word.startswith("-dG") else [word])]
        args = Arguments(rest, installers.VALUED, stop_at_operand=action == "run")
        args.options += before.options
        at = replace(at, cwd=self.files.find(at.cwd, *args.values("--directory")) or at.cwd)
        command = args.operands or args.rest
        match program, action:
            case ("pip", "install") | ("uv" | "poetry" | "pdm", "add") if not args.has("--dry-run"):
                self.need(at, installers.pip(self.files, at, args))
            case "pip", "sync":
                self.need(at, installers.pip(self.files, at, Arguments([f"-r{name}" for name in command], "-r")))
            case "uv", "sync" | "run" | "export":
                is_synced = args.has("--no-sync --no-project") or "UV_NO_SYNC" in at.env
                if action != "run" or not is_synced:
                    self.need(at, installers.uv_sync(self.files, at, args))
                self.need(at, installers.uv_with(self.files, at, args))
            case "poetry" | "pdm", "install" | "sync":
                self.need(at, (installers.poetry if program == "poetry" else installers.pdm)(self.files, at, args))
            case ("pipenv", "install" | "sync") | ("rye", "sync"):
                self.need(at, [("groups", "dev")])
        tasks = list(pyproject_task(self.files, at, command or [action], "pdm")) if program == "pdm" else []
        if tasks and (tasks[0].source, tasks[0].text) not in self.callers:
            self._choose(tasks)
        elif action == "run":
            is_python = args.has("-m --module") or "".join(command[:1]).endswith(".py")
            self._command(at, [*(["python"] if is_python else []), *(["-m"] if args.has("-m") else []), *command])

    def _python(self, at: Script, words: list[str]) -> None:
        """The arguments of `python` or `coverage run`."""
        for index, word in enumerate(words):
            if re.fullmatch(r"-[A-Za-z]*c", word):
                return None
            if re.fullmatch(r"-[A-Za-z]*m|--module", word) and not word.startswith("-W"):
                module, *rest = words[index + 1 :] or [""]
                stem = module.replace(".", "/")
                path = self.files.find(at.cwd, f"{stem}.py", f"{stem}/__main__.py")
                if path and module not in ("pytest", "django", "pip", "coverage", *_RUNNERS):
                    return self._run(script_run(self.files, at, path, rest, module))
                return self._command(at, [module, *rest])
            is_value = index and words[index - 1] in ("-W", "-X", "--source", "--rcfile", "--include", "--omit")
            if not word.startswith("-") and not is_value:
                path, rest = self.files.find(at.cwd, word), words[index + 1 :]
                if path in self.files.project.files and posixpath.basename(path) != "noxfile.py":
                    return self._run(script_run(self.files, at, path, rest))
                return self._command(at, ["nox" if path.endswith("noxfile.py") else posixpath.basename(word), *rest])
        return None

    def _shell_script(self, at: Script, path: str, words: list[str]) -> Script:
        text = self.files.text(path)
        if not text or (path, text) in self.callers or len(self.callers) >= MAX_CALLS:
            return at
        folder = posixpath.dirname(f"{TESTBED}/{path}")
        text = re.sub(r"""\$\(dirname "?\$\{?(0|BASH_SOURCE(\[0\])?)\}?"?\)""", lambda _: folder, text)
        given = {str(number): word for number, word in enumerate(words[:9], 1)} | {"@": " ".join(words)}
        self.callers += ((path, self.files.text(path)),)
        with suppress(*UNREADABLE):
            at = self.follow(at.then(text, path).setting(given, exported=False))
        self.callers = self.callers[:-1]
        return at

    def _run(self, run: Run | None) -> None:
        if run and run.at.cwd in self.files.folders:
            self.trace.events.append(run)

    def _choose(self, alternatives: Iterable[Script]) -> None:
        """Follow the one of a task runner's environments or sessions that runs the main suite."""
        followed = []
        for script in alternatives:
            call = (script.source, script.text)
            if call not in self.callers and len(self.callers) < MAX_CALLS and not is_unwanted(self.files, script.name):
                inner = Follower(self.files, (*self.callers, call))
                inner.trace.names.append(script.name)
                inner.follow(script)
                followed.append((script, inner.trace))
        if not followed:
            return
        script, trace = followed[best_of(self.files, [(rank(self.files, trace), trace) for _, trace in followed])]
        if trace.runs and not self.trace.runs:
            self.trace.names += trace.names
            self.trace.is_isolated = script.is_isolated or trace.is_isolated
            if self.trace.is_isolated:
                # What was installed so far only serves to start the task runner.
                self.trace.events = [e for e in self.trace.events if isinstance(e, Need) and e.key in _OF_THE_MACHINE]
        if trace.runs or not (script.is_isolated and self.trace.runs):
            self.trace.events += trace.events
