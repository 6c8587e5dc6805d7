"""The call of any agent's tool as the shell commands that would do the same, so that one set of rules serves all."""

import json
import posixpath
import re
import shlex
from typing import Any

from freshbench.trajectory.python import URL, notebook_commands
from freshbench.trajectory.records import strings_in
from freshbench.trajectory.shell import Command, parse

# Names of arguments, in lower case and without underscores.
_SCRIPT = ("command", "cmd", "commands", "keystrokes", "script", "chars")
_PATH = ("filepath", "path", "absolutepath", "notebookpath", "dirpath", "paths", "filename", "dir", "file")
_CONTENT = ("filetext", "content")
_FOLDER = ("workdir", "workingdir", "cwd", "dirpath")
_WITH_URLS = ("browseractions", "code", "prompt", "urls")

_EDITORS = re.compile(r"edit|write|replace|(?<!dis)patch|^create|^insert")
_TERMINALS = re.compile(r"stdin|shell|bash|terminal|process")
_ADDED_FILE = re.compile(r"^\*\*\* Add File: (.+)((?:\n\+.*)*)", re.MULTILINE)
_WEB = re.compile(r"web|brows|fetch|tavily|google|navigate")
# These only talk, plan or move about in what is already open.
_HARMLESS = re.compile(
    r"think|finish|submit|reject|wait|skill|goto|scroll_\w+|search_file|todo_?(?:write|read)|write_todos|update_plan"
    r"|task_?(?:track\w+|create|update|list|get|output|stop)|mark_task_complete|(?:enter|exit)planmode|toolsearch"
    r"|askuserquestion|bashoutput|kill(?:bash|shell)|structuredoutput"
)
DELEGATES = {"task", "agent", "delegate", "spawn_agent"}


def tool_commands(tool: str, arguments: dict[str, Any]) -> list[Command] | None:
    """None if we cannot tell what the tool does."""
    name = tool.lower()
    given = {key.lower().replace("_", ""): value for key, value in arguments.items()}
    path = _first(given, _PATH)
    if "github" in name or "gitlab" in name:
        commands = [Command(["gh", "api", *(value for value in given.values() if isinstance(value, str))])]
    elif _HARMLESS.fullmatch(name) or name in DELEGATES:
        return []
    elif _WEB.search(name) or "url" in given:
        if not (commands := _web_commands(given)):
            return None
    elif _EDITORS.search(name) and not _TERMINALS.search(name) and given.get("command") != "view":
        return _edit_commands(path, given)
    elif "python" in name and "code" in given:
        return notebook_commands(_first(given, ("code",)))
    elif "glob" in name or name == "find_file":
        folder, last = posixpath.split(posixpath.join(path, _first(given, ("pattern", "filename"))))
        commands = [Command(["find", folder or ".", "-name", last])]
    elif "grep" in name or "search" in name:
        # A query that is aimed at no folder may go to any service.
        if not ("grep" in name or path or "pattern" in given):
            return None
        commands = [Command(["grep", "-e", _first(given, ("pattern", "query", "searchterm")), path or "."])]
    elif path and (given.get("command") == "view" or not _first(given, _SCRIPT)):
        commands = [Command(["cat", *path.split("\n")])]
    else:
        script, folder = _script_commands(given), _first(given, _FOLDER)
        return [Command(["cd", folder]), *script] if script and folder else script
    for command in commands:
        command.shown = " ".join([tool, *dict.fromkeys(word for word in command.words[1:] if word[:1] != "-")])
    return commands


def _web_commands(given: dict[str, Any]) -> list[Command]:
    if query := _first(given, ("query", "q", "queries", "searchquery")):
        return [Command(["web-search", query])]
    urls = [_first(given, ("url",))] if given.get("url") else URL.findall(_first(given, _WITH_URLS))
    return [Command(["curl", url]) for url in urls]


def _edit_commands(path: str, given: dict[str, Any]) -> list[Command]:
    if content := _first(given, _CONTENT):
        return [Command(["cat"], stdin=content, writes=[path])]
    if old := _first(given, ("oldstring", "oldstr")):
        new = _first(given, ("newstring", "newstr"))
        return [Command(["edit", "str_replace", path, "--old_str", old, "--new_str", new])]
    added = _ADDED_FILE.findall(_first(given, ("input", "patch")))
    files = [Command(["cat"], stdin=lines.replace("\n+", "\n").lstrip(), writes=[file]) for file, lines in added]
    return [Command(["edit", path]), *files]


def _script_commands(given: dict[str, Any]) -> list[Command] | None:
    match next((given[key] for key in _SCRIPT if key in given), None):
        case str(script):
            return parse(script)
        case list(words) if all(isinstance(word, str) for word in words):
            return parse("\n".join(words) if "commands" in given else shlex.join(words))
    return None


def as_object(arguments: object) -> dict[str, Any]:
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments, strict=False)
        except (ValueError, RecursionError):
            return {}
    return arguments if isinstance(arguments, dict) else {}


def _first(given: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((strings_in(given[key]) for key in keys if given.get(key)), "")
