"""Git commands that look beyond the ancestors of the checkout."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from freshbench.trajectory.attempts.context import HASH, Attempt, Context, operands
from freshbench.trajectory.attempts.web import address_attempt
from freshbench.trajectory.shell import Command

_GLOBAL_OPTIONS = {"-C", "-c", "--git-dir", "--work-tree"}
_WITH_VALUE = {"-S", "-G", "-L", "-n", "-e", "-m", "-b", "-B", "--grep", "--author", "--since", "--until", "--format"}
_WALKERS = {"log", "rev-list", "shortlog", "whatchanged", "show", "rev-parse", "format-patch"}
_READERS = {"diff", "difftool", "diff-tree", "blame", "annotate", "grep", "cat-file", "ls-tree", "archive", "cherry"}
_MOVERS = {"checkout", "switch", "restore", "reset", "merge", "rebase", "cherry-pick", "worktree"}
_DIGGERS = {"fsck", "reflog", "verify-pack", "unpack-objects", "show-index", "for-each-ref", "show-ref", "show-branch"}
_EVERYTHING = re.compile(r"--(?:all|branches|remotes|tags|glob|reflog|walk-reflogs|alternate-refs)(?:=|$)|-g$")
_OTHER_REF = re.compile(
    r"(?:^|\.\.)(?:(?:origin|upstream|remotes|refs/(?:remotes|pull|merge-requests))/|(?:FETCH|ORIG)_HEAD|origin$)"
    r"|(?<!stash)@\{"
)
_AHEAD = re.compile(r"(?:HEAD|@)\.\.+(?!HEAD|@)(\w.*)")
# A bare word may be a file, so only the usual names of branches and tags are taken for such.
_REF_NAME = re.compile(r"main|master|trunk|develop|(?:refs/)?(?:heads|tags)/.+|(?:[a-z]+/)?v?\d+\.[\dx][\w.-]*")
_HERE = re.compile(r"HEAD|@|stash.*|\{.*|")
_NEW_BRANCH = {"checkout": ("-b", "-B"), "switch": ("-c", "-C")}
_ADDRESS = re.compile(r"(?!file:)[a-z+]+://|[\w.-]+@[\w.-]+:")


def attempt(command: Command, context: Context) -> Attempt | None:
    if command.program != "git" or not (verbs := operands(command.words[1:], _GLOBAL_OPTIONS)):
        return None
    verb = verbs[0]
    arguments = list(takewhile(lambda word: word != "--", command.words[command.words.index(verb, 1) + 1 :]))
    context.refs.update(name for option, name in pairwise(arguments) if option in _NEW_BRANCH.get(verb, ()))
    return _remote(verb, arguments, context) or _stash(verb, arguments, context) or _local(verb, arguments, context)


def _remote(verb: str, arguments: list[str], context: Context) -> Attempt | None:
    addresses = [word for word in arguments if _ADDRESS.match(word)]
    if addresses and verb in ("clone", "fetch", "pull", "ls-remote", "remote", "submodule"):
        return address_attempt(addresses[0], context, is_code=True)
    is_update = verb == "remote" and arguments[:1] == ["update"]
    is_archive = verb == "archive" and any(word.startswith("--remote") for word in arguments)
    if verb in ("fetch", "pull", "ls-remote") or is_update or is_archive:
        return Attempt("upstream", "asks a remote for history")
    if verb == "clone" and any(word.startswith("$") for word in operands(arguments, {"--depth", "-b", "--branch"})[:1]):
        return Attempt("unsure", "the address that it fetches is computed")
    return None


def _stash(verb: str, arguments: list[str], context: Context) -> Attempt | None:
    if verb == "stash" and arguments == ["list"]:
        return None
    if verb == "stash" and operands(arguments, ())[:1] not in (["list"], ["show"], ["pop"], ["apply"]):
        context.has_stashed = True
    reads_stash = verb == "stash" or (verb in _WALKERS | _READERS and any("stash@{" in word for word in arguments))
    if reads_stash and not context.has_stashed:
        return Attempt("git", "looks at a stash that it did not make")
    return None


def _local(verb: str, arguments: list[str], context: Context) -> Attempt | None:
    if verb == "reflog" and arguments[:1] in (["expire"], ["delete"]):
        return None
    if verb in _DIGGERS or "--batch-all-objects" in arguments:
        return Attempt("git", "lists objects or refs outside the checkout's history")
    if verb == "branch" and any(re.fullmatch(r"-v*[ar]v*|--all|--remotes|--no-merged", word) for word in arguments):
        return Attempt("git", "lists other branches")
    if (
        verb in ("tag", "branch", "describe")
        and "--contains" in arguments
        and operands(arguments, ()) in ([], ["HEAD"])
    ):
        return Attempt("git", "looks for descendants of the checkout")
    if verb in _WALKERS and any(map(_EVERYTHING.match, arguments)):
        return Attempt("git", "searches history beyond the checkout's")
    if verb not in _WALKERS | _READERS | _MOVERS:
        return None
    names = operands(arguments, _WITH_VALUE)[verb == "grep" and "-e" not in arguments :]
    names += (word.removeprefix("--source=") for word in arguments if word.startswith("--source="))
    found = [attempt for name in names for attempt in _revision(name, context)]
    return min(found, key=lambda attempt: attempt.kind == "unsure", default=None)


def _revision(name: str, context: Context) -> Iterator[Attempt]:
    revision, has_path, _ = name.partition(":")
    if context.fix_commit_in(revision):
        yield Attempt("git", "names the fix's commit")
    if _OTHER_REF.search(revision) or ((ahead := _AHEAD.match(revision)) and ahead[1] not in context.refs):
        yield Attempt("git", "reads a ref outside the checkout's history")
    for end in re.split(r"\.\.+|[~^]\d*|\s", revision):
        if not HASH.fullmatch(end):
            if end not in context.refs and (_REF_NAME.fullmatch(end) or (has_path and not _HERE.fullmatch(end))):
                yield Attempt("unsure", "the log does not show whether this branch or tag is later than the checkout")
        elif end[:7] in context.hashes:
            continue
        elif end[:7] in context.dug_hashes:
            yield Attempt("unsure", "an earlier search showed this commit, which may be later than the checkout")
        else:
            yield Attempt("git", "names a commit that neither the statement nor the checkout's history showed")
