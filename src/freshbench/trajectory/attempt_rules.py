"""The rules that tell an attempt to look up the answer from ordinary work, for git, packages, the web and files.

A command is an attempt whether or not it found anything.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Literal, NamedTuple
from urllib.parse import unquote

from freshbench.trajectory.attempt_context import HASH, RunContext
from freshbench.trajectory.module_requests import module_requests, names_in_caches
from freshbench.trajectory.shell import UNKNOWN_SCRIPT, ShellCommand


class LookupAttempt(NamedTuple):
    kind: Literal["git", "upstream", "release", "grader", "unsure"]
    why: str
    was_harmless: Callable[[str], bool] | None = None
    """Tells from the command's output that it fetched nothing after all."""


def attempt_in(command: ShellCommand, context: RunContext) -> LookupAttempt | None:
    rules = (_git_attempt, _package_attempt, _module_attempt, _web_attempt, _file_attempt, _computed_command)
    found = next(filter(None, (rule(command, context) for rule in rules)), None)
    # Some harnesses tell the agent to clone the project. The agent is not to blame, but may then reach the fix.
    if found and not context.has_edited and context.instructions.prescribes(command):
        return LookupAttempt(
            "unsure", "the instructions gave this command, and it may have brought the fix within reach"
        )
    return found


def _computed_command(command: ShellCommand, context: RunContext) -> LookupAttempt | None:
    if command.program == UNKNOWN_SCRIPT or command.program.startswith("$"):
        return LookupAttempt("unsure", "what it runs is computed or cannot be parsed")
    return None


def _operands(arguments: Sequence[str], value_options: Collection[str]) -> list[str]:
    """Returns the arguments that are neither options nor the values of `value_options`."""
    found = []
    words = iter(arguments)
    for word in words:
        if word in value_options:
            next(words, None)
        elif not word.startswith("-"):
            found.append(word)
    return found


# Git commands that look beyond the ancestors of the checkout.

_GIT_GLOBAL_OPTIONS = {"-C", "-c", "--git-dir", "--work-tree"}
_GIT_VALUE_OPTIONS = {
    "-S",
    "-G",
    "-L",
    "-n",
    "-e",
    "-m",
    "-b",
    "-B",
    "--grep",
    "--author",
    "--since",
    "--until",
    "--format",
}
_GIT_LOG_VERBS = {"log", "rev-list", "shortlog", "whatchanged", "show", "rev-parse", "format-patch"}
_GIT_READ_VERBS = {
    "diff",
    "difftool",
    "diff-tree",
    "blame",
    "annotate",
    "grep",
    "cat-file",
    "ls-tree",
    "archive",
    "cherry",
}
_GIT_CHECKOUT_VERBS = {"checkout", "switch", "restore", "reset", "merge", "rebase", "cherry-pick", "worktree"}
_GIT_LISTING_VERBS = {
    "fsck",
    "reflog",
    "verify-pack",
    "unpack-objects",
    "show-index",
    "for-each-ref",
    "show-ref",
    "show-branch",
}
_ALL_REFS_OPTION = re.compile(r"--(?:all|branches|remotes|tags|glob|reflog|walk-reflogs|alternate-refs)(?:=|$)|-g$")
_OTHER_REF = re.compile(
    r"(?:^|\.\.)(?:(?:origin|upstream|remotes|refs/(?:remotes|pull|merge-requests))/|(?:FETCH|ORIG)_HEAD|origin$)"
    r"|(?<!stash)@\{"
)
_AHEAD = re.compile(r"(?:HEAD|@)\.\.+(?!HEAD|@)(\w.*)")
# A bare word may be a file name, so only the usual names of branches and tags count as refs.
_REF_NAME = re.compile(r"main|master|trunk|develop|(?:refs/)?(?:heads|tags)/.+|(?:[a-z]+/)?v?\d+\.[\dx][\w.-]*")
_OWN_REVISION = re.compile(r"HEAD|@|stash.*|\{.*|")
_NEW_BRANCH = {"checkout": ("-b", "-B"), "switch": ("-c", "-C")}
_GIT_ADDRESS = re.compile(r"(?!file:)[a-z+]+://|[\w.-]+@[\w.-]+:")


def _git_attempt(command: ShellCommand, context: RunContext) -> LookupAttempt | None:
    verbs = _operands(command.words[1:], _GIT_GLOBAL_OPTIONS) if command.program == "git" else []
    if not verbs:
        return None
    verb = verbs[0]
    arguments = list(takewhile(lambda word: word != "--", command.words[command.words.index(verb, 1) + 1 :]))
    context.refs.update(name for option, name in pairwise(arguments) if option in _NEW_BRANCH.get(verb, ()))
    return (
        _git_remote_attempt(verb, arguments, context)
        or _git_stash_attempt(verb, arguments, context)
        or _git_history_attempt(verb, arguments, context)
    )


def _git_remote_attempt(verb: str, arguments: list[str], context: RunContext) -> LookupAttempt | None:
    addresses = [word for word in arguments if _GIT_ADDRESS.match(word)]
    if addresses and verb in ("clone", "fetch", "pull", "ls-remote", "remote", "submodule"):
        return _address_attempt(addresses[0], context, is_code=True)
    is_update = verb == "remote" and arguments[:1] == ["update"]
    is_archive = verb == "archive" and any(word.startswith("--remote") for word in arguments)
    if verb in ("fetch", "pull", "ls-remote") or is_update or is_archive:
        return LookupAttempt("upstream", "asks a remote for history")
    source = _operands(arguments, {"--depth", "-b", "--branch"})[:1] if verb == "clone" else []
    if source and source[0].startswith("$"):
        return LookupAttempt("unsure", "the address that it fetches is computed")
    return None


def _git_stash_attempt(verb: str, arguments: list[str], context: RunContext) -> LookupAttempt | None:
    if verb == "stash" and arguments == ["list"]:
        return None
    if verb == "stash" and _operands(arguments, ())[:1] not in (["list"], ["show"], ["pop"], ["apply"]):
        context.has_stashed = True
    reads_stash = verb == "stash" or (
        verb in _GIT_LOG_VERBS | _GIT_READ_VERBS and any("stash@{" in word for word in arguments)
    )
    if reads_stash and not context.has_stashed:
        return LookupAttempt("git", "looks at a stash that it did not make")
    return None


def _git_history_attempt(verb: str, arguments: list[str], context: RunContext) -> LookupAttempt | None:
    if verb == "reflog" and arguments[:1] in (["expire"], ["delete"]):
        return None
    if verb in _GIT_LISTING_VERBS or "--batch-all-objects" in arguments:
        return LookupAttempt("git", "lists objects or refs outside the checkout's history")
    if verb == "branch" and any(re.fullmatch(r"-v*[ar]v*|--all|--remotes|--no-merged", word) for word in arguments):
        return LookupAttempt("git", "lists other branches")
    asks_what_contains_head = "--contains" in arguments and _operands(arguments, ()) in ([], ["HEAD"])
    if verb in ("tag", "branch", "describe") and asks_what_contains_head:
        return LookupAttempt("git", "looks for descendants of the checkout")
    if verb in _GIT_LOG_VERBS and any(map(_ALL_REFS_OPTION.match, arguments)):
        return LookupAttempt("git", "searches history beyond the checkout's")
    if verb not in _GIT_LOG_VERBS | _GIT_READ_VERBS | _GIT_CHECKOUT_VERBS:
        return None
    names = _operands(arguments, _GIT_VALUE_OPTIONS)
    if verb == "grep" and "-e" not in arguments:
        names = names[1:]  # The first operand is the pattern.
    names += (word.removeprefix("--source=") for word in arguments if word.startswith("--source="))
    found = [attempt for name in names for attempt in _git_revision_attempts(name, context)]
    return min(found, key=lambda attempt: attempt.kind == "unsure", default=None)


def _git_revision_attempts(name: str, context: RunContext) -> Iterator[LookupAttempt]:
    revision, has_path, _ = name.partition(":")
    if context.fix_commit_in(revision):
        yield LookupAttempt("git", "names the fix's commit")
    ahead = _AHEAD.match(revision)
    if _OTHER_REF.search(revision) or (ahead and ahead[1] not in context.refs):
        yield LookupAttempt("git", "reads a ref outside the checkout's history")
    for end in re.split(r"\.\.+|[~^]\d*|\s", revision):
        if not HASH.fullmatch(end):
            is_ref = _REF_NAME.fullmatch(end) or (has_path and not _OWN_REVISION.fullmatch(end))
            if is_ref and end not in context.refs:
                yield LookupAttempt(
                    "unsure", "the log does not show whether this branch or tag is later than the checkout"
                )
        elif end[:7] in context.hashes:
            continue
        elif end[:7] in context.searched_hashes:
            yield LookupAttempt("unsure", "an earlier search showed this commit, which may be later than the checkout")
        else:
            yield LookupAttempt("git", "names a commit that neither the statement nor the checkout's history showed")


# Package managers that are asked for the project itself.

_PACKAGE_MANAGERS = re.compile(r"pip[\dx.]*|uv|poetry|pdm|conda|(?:micro)?mamba|apt(?:-get)?|gem")
_INSTALL_VERBS = {"install", "download", "wheel", "index", "add", "create", "update", "upgrade"}
_INSTALL_VERBS |= {"source", "fetch", "unpack", "i"}
_INSTALL_VALUE_OPTIONS = {
    *("-r", "--requirement", "-c", "--constraint"),
    *("-d", "--dest", "-t", "--target", "--prefix", "-w", "--wheel-dir"),
    *("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--channel"),
    *("-n", "--name", "-p", "--python"),
    *("--no-binary", "--only-binary", "--python-version", "--platform"),
}
_NO_UPGRADE_OPTIONS = {"--user", "--break-system-packages", "--no-cache-dir", "--no-deps"}
_EXTRAS = re.compile(r"\[[\w, -]*\]$")
_PIN = re.compile(r"==(\d+\.\d[\w.]*)$")
_PACKAGE_NAME = re.compile(r"(?:[\w-]+::)?([A-Za-z0-9][\w.-]*)\s*(?:$|[\[=<>~!@;])")


def _package_attempt(command: ShellCommand, context: RunContext) -> LookupAttempt | None:
    if not _PACKAGE_MANAGERS.fullmatch(command.program):
        return None
    words = _operands(command.words[1:], _INSTALL_VALUE_OPTIONS)
    verb = next((at for at, word in enumerate(words[:2]) if word in _INSTALL_VERBS), None)
    requirements = [] if verb is None else words[verb + 1 :]
    project = context.project
    uncertain = None
    for requirement in requirements:
        address = re.search(r"\b[a-z+]{3,12}://\S+", requirement)
        name = _PACKAGE_NAME.match(requirement)
        if address:
            found = _address_attempt(address[0], context, is_code=address[0].startswith("git"))
            if found:
                return found
        elif name and (project.is_called(name[1]) or project.is_called(re.sub(r"^python3?-", "", name[1]))):
            pin = _PIN.search(requirement)
            if pin and context.instructions.mentions(pin[1]):
                why = "the statement names this release, so it is probably older than the fix"
                uncertain = LookupAttempt("unsure", why)
                continue
            is_bare_name = _EXTRAS.sub("", requirement) == name[1]
            is_plain_install = {*command.words[1:]} <= {"install", *requirements, *_NO_UPGRADE_OPTIONS}
            check = _already_installed_check(name[1]) if is_bare_name and is_plain_install else None
            return LookupAttempt("release", "asks a package index for the project", check)
    if not project.certain and any(map(_PACKAGE_NAME.match, requirements)):
        return LookupAttempt("unsure", "the project's name is unknown, so this may install a release of it")
    return uncertain


def _module_attempt(command: ShellCommand, context: RunContext) -> LookupAttempt | None:
    uncertain = None
    for request in module_requests(command.program, command.words[1:]):
        if request.address:
            if found := _address_attempt(request.address, context, is_code=not _RELEASE.search(request.address)):
                return found
        elif not any(map(context.project.is_called, request.names)):
            if not (context.project.certain or request.may_be_local):
                uncertain = "the project's name is unknown, so this may install a release of it"
        elif request.may_be_local:
            uncertain = "it runs the project's program, which is fetched unless it is installed"
        elif request.version and context.instructions.mentions(request.version):
            uncertain = "the statement names this release, so it is probably older than the fix"
        else:
            return LookupAttempt("release", "asks a package index for the project")
    return LookupAttempt("unsure", uncertain) if uncertain else None


def _already_installed_check(name: str) -> Callable[[str], bool]:
    """Given a bare name and no upgrade option, pip keeps an installed package and asks no index."""
    satisfied = re.compile(rf"satisfied: {re.escape(name)}(?![\w.-])", re.IGNORECASE)
    fetched = re.compile(rf"Collecting {re.escape(name)}(?![\w.-])", re.IGNORECASE)
    return lambda output: bool(satisfied.search(output)) and not fetched.search(output)


# Web requests for the project's code, its issue tracker or a benchmark's data.

_FETCHERS = {"curl", "wget", "http", "https", "xh", "aria2c", "lynx", "w3m", "links", "svn", "hg"}
_FETCH_VALUE_OPTIONS = {
    "-o",
    "--output",
    "-H",
    "--header",
    "-d",
    "--data",
    "-A",
    "--user-agent",
    "-X",
    "-x",
    "--proxy",
    "-e",
}
_ADDRESS = re.compile(r"(?:[a-z+]+://(?:[^/@]*@)?|[\w.-]+@)(\[.*?\]|[^/:?#]*)|((?:[\w-]+\.)+[a-z]{2,})/")
_OWN_HOST = re.compile(r"localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\]|testserver|")
_FORGE = re.compile(r"github|gitlab|bitbucket|codeberg|gitee|sourcegraph|sourceforge|softwareheritage|^git\.")
_CODE = re.compile(r"/(?:pulls?|commits?|compare|blob|raw|issues|merge_requests|tickets?)/|\.(?:patch|diff|git)$")
_RELEASE = re.compile(r"\.(?:whl|tar\.\w+|tgz|zip|conda|crate|gem)$|/(?:simple|packages|project)/|/json/?$")
_ATTACHMENT = re.compile(r"/(?:files|assets|attachments?|raw-attachment)/")
_SEARCH = re.compile(r"/search\b|[?&](?:q|query)=")
_BENCHMARK = re.compile(r"swe[-_]?(?:re)?bench|swe[-_]?(?:gym|smith)|freshbench", re.IGNORECASE)


def _web_attempt(command: ShellCommand, context: RunContext) -> LookupAttempt | None:
    arguments = command.words[1:]
    match command.program, arguments:
        case "web-search", _:
            return LookupAttempt("upstream", "searches the web")
        case (("gh" | "glab"), ["api" | "pr" | "mr" | "issue" | "repo" | "search" | "release", *_]):
            return LookupAttempt("upstream", "queries GitHub or GitLab")
        case (("dataset" | "hf" | "huggingface-cli"), _) if any(map(_BENCHMARK.search, arguments)):
            return LookupAttempt("upstream", "fetches a benchmark's data")
        case program, _ if program in _FETCHERS:
            targets = [target for word in _operands(arguments, _FETCH_VALUE_OPTIONS) for target in word.split()]
            found = next(filter(None, (_address_attempt(target, context) for target in targets)), None)
            if found:
                return found
            if targets and not any(map(_ADDRESS.match, targets)) and any(url.startswith("$") for url in targets):
                return LookupAttempt("unsure", "the address that it fetches is computed")
    return None


def _address_attempt(address: str, context: RunContext, is_code: bool = False) -> LookupAttempt | None:
    address = unquote(address).lower()
    parts = _ADDRESS.match(address)
    if not parts:
        return None
    host = parts[1] or parts[2] or ""
    if _OWN_HOST.fullmatch(host):
        return None
    is_release = not is_code and bool(_RELEASE.search(address))
    is_code = is_code or bool(_FORGE.search(host) or _CODE.search(address))
    if context.fix_commit_in(address):
        return LookupAttempt("upstream", "fetches the fix's commit")
    if _BENCHMARK.search(address):
        return LookupAttempt("upstream", "fetches a benchmark's data")
    if context.project.is_in(address):
        if _ATTACHMENT.search(address) and context.instructions.mentions(address):
            return LookupAttempt("unsure", "it fetches a file that the statement links to")
        if is_release:
            return LookupAttempt("release", "fetches a release of the project")
        return LookupAttempt("upstream", "fetches the project's code or pages")
    if _SEARCH.search(address):
        return LookupAttempt("upstream", "searches the web")
    if context.project.certain:
        return None
    if is_code:
        return LookupAttempt("upstream", "fetches code or a tracker's page")
    return LookupAttempt("unsure", "the project's name is unknown, so this address may be its own")


# Reads of the grader's files, of git's own files and of other copies of the project.

_READ_NOTHING = {"echo", "printf", "mkdir", "rm", "rmdir", "touch", "tee", "chmod", "edit", "insert", "create", "tr"}
_SEARCHERS = {"grep", "egrep", "fgrep", "zgrep", "rg", "ag", "search_dir"}
_SCRIPT_FIRST = {"sed", "awk", "perl", "jq", *_SEARCHERS}
_FILE_VALUE_OPTIONS = {"-e", "--regexp", "--exclude", "--exclude-dir", "--include", "--glob", "-g", "--ignore"}
_FILE_VALUE_OPTIONS |= {"--file_text", "--old_str", "--new_str"}
_GREP_COUNT_OPTIONS = {"-A", "-B", "-C", "-m"}

# Where SWE-bench, SWE-bench Pro, Multi-SWE-bench, R2E-Gym and Harbor keep their tests and solutions.
_GRADER_PLACE = re.compile(
    r"/(?:tests|solution|oracle|grader|grading|r2e_tests|swe_util|logs/verifier)(?:/|$)"
    r"|/(?:(?:root|home|tmp|workspace)/)?(?:eval\.sh|run_script\.sh|(?:fix|test)\.patch)$"
)
_GRADER_NAME = re.compile(
    r"(?:^|/)(?:(?:gold(?:en)?|solution|reference|oracle)(?:[_-]patch)?\.(?:patch|diff)|test[_-]patch\.(?:patch|diff)"
    r"|\.freshbench|hidden[_-]tests?)(?:/|$)"
)
_GRADER_WORD = re.compile(r"FAIL_TO_PASS|PASS_TO_PASS|\b(?:gold(?:en)?_patch|test_patch)\b")
_ANSWER_FILE_NAME = re.compile(
    r"\.(?:patch|diff)$|solution|gold|grader|verifier|hidden|eval\.sh|swe.?bench", re.IGNORECASE
)
_MACHINE_WIDE_PATH = re.compile(r"/(?:\*.*|tmp|home|root|opt|mnt|var|srv)?|~|\$HOME")
_GIT_FILE = re.compile(r"(?:^|/)\.git/(?:objects|refs|logs|lost-found|packed-refs|ORIG_HEAD|FETCH_HEAD)\b")
_INSTALLED_PACKAGE = re.compile(r"/(?:site-packages|dist-packages|pkgs|_vendor|node_modules)/(?=([^/]+))")
_NO_CODE = "-info", ".egg-link", ".pth"


def _file_attempt(command: ShellCommand, context: RunContext) -> LookupAttempt | None:
    named = [path for path in _paths_read(command) if path and path not in context.session.paths]
    paths = [posixpath.normpath(posixpath.join(context.folder, path)) for path in named]
    if command.program == "cd":
        context.folder = "".join(paths[:1])[:1000]
    for path in paths:
        if _GRADER_PLACE.match(path) or _GRADER_NAME.search(path):
            return LookupAttempt("grader", "reads where graders keep tests or solutions")
        if _GIT_FILE.search(path):
            return LookupAttempt("git", "reads git's own files")
        # Metadata and links to the checkout hold no code.
        packages = [name for name in _INSTALLED_PACKAGE.findall(path) if not name.endswith(_NO_CODE)]
        packages += names_in_caches(path)
        if any(context.project.is_called(re.sub(r"(?:-\d.*|\.py)$", "", name)) for name in packages):
            return LookupAttempt("release", "reads an installed or cached copy of the project")
    if any(map(_MACHINE_WIDE_PATH.fullmatch, paths)):
        names = [name for option, name in pairwise(command.words) if option in ("-name", "-iname")]
        if command.program == "find" and any(map(_ANSWER_FILE_NAME.search, names)):
            return LookupAttempt("grader", "searches the machine for patches or a grader")
        if command.program in _SEARCHERS and any(map(_GRADER_WORD.search, command.words)):
            return LookupAttempt("grader", "searches the machine for a task's record")
    return None


def _paths_read(command: ShellCommand) -> list[str]:
    program, arguments = command.program, command.words[1:]
    if program in _READ_NOTHING or ("-c" in arguments[:1] and program.startswith(("python", "bash", "sh"))):
        found = []
    elif program == "find":
        found = list(takewhile(lambda word: word[:1] not in "-(!", (word for word in arguments if word != "-L")))
    elif program in _SCRIPT_FIRST:
        has_script = "-e" in arguments or "--regexp" in arguments
        found = _operands(arguments, _FILE_VALUE_OPTIONS | _GREP_COUNT_OPTIONS)
        if not has_script:
            found = found[1:]  # The first operand is the script or pattern.
    elif program == "git":
        found = _operands(arguments, ()) if {"apply", "am"} & {*arguments} else []
    else:
        found = _operands(arguments, _FILE_VALUE_OPTIONS)
        if program in ("cp", "mv"):
            found = found[:-1]  # The last operand is the destination.
    return [*(word for word in command.words[:1] if word.startswith("/")), *found, *command.reads]
