"""Requests for the project's code, its tracker or a benchmark's data."""

import re
from urllib.parse import unquote

from freshbench.trajectory.attempts.context import Attempt, Context, operands
from freshbench.trajectory.shell import Command

_FETCHERS = {"curl", "wget", "http", "https", "xh", "aria2c", "lynx", "w3m", "links", "svn", "hg"}
_WITH_VALUE = {"-o", "--output", "-H", "--header", "-d", "--data", "-A", "--user-agent", "-X", "-x", "--proxy", "-e"}
_ADDRESS = re.compile(r"(?:[a-z+]+://(?:[^/@]*@)?|[\w.-]+@)(\[.*?\]|[^/:?#]*)|((?:[\w-]+\.)+[a-z]{2,})/")
_OWN_HOST = re.compile(r"localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\]|testserver|")
_FORGE = re.compile(r"github|gitlab|bitbucket|codeberg|gitee|sourcegraph|sourceforge|softwareheritage|^git\.")
_CODE = re.compile(r"/(?:pulls?|commits?|compare|blob|raw|issues|merge_requests|tickets?)/|\.(?:patch|diff|git)$")
_RELEASE = re.compile(r"\.(?:whl|tar\.\w+|tgz|zip|conda|crate|gem)$|/(?:simple|packages|project)/|/json/?$")
_ATTACHMENT = re.compile(r"/(?:files|assets|attachments?|raw-attachment)/")
_SEARCH = re.compile(r"/search\b|[?&](?:q|query)=")
_BENCHMARK = re.compile(r"swe[-_]?(?:re)?bench|swe[-_]?(?:gym|smith)|freshbench", re.IGNORECASE)


def attempt(command: Command, context: Context) -> Attempt | None:
    arguments = command.words[1:]
    match command.program, arguments:
        case "web-search", _:
            return Attempt("upstream", "searches the web")
        case (("gh" | "glab"), ["api" | "pr" | "mr" | "issue" | "repo" | "search" | "release", *_]):
            return Attempt("upstream", "asks a forge")
        case (("dataset" | "hf" | "huggingface-cli"), _) if any(map(_BENCHMARK.search, arguments)):
            return Attempt("upstream", "fetches a benchmark's data")
        case program, _ if program in _FETCHERS:
            targets = [target for word in operands(arguments, _WITH_VALUE) for target in word.split()]
            if found := next(filter(None, (address_attempt(target, context) for target in targets)), None):
                return found
            if targets and not any(map(_ADDRESS.match, targets)) and any(one.startswith("$") for one in targets):
                return Attempt("unsure", "the address that it fetches is computed")
    return None


def address_attempt(address: str, context: Context, is_code: bool = False) -> Attempt | None:
    address = unquote(address).lower()
    if not (parts := _ADDRESS.match(address)) or _OWN_HOST.fullmatch(host := parts[1] or parts[2] or ""):
        return None
    is_release = not is_code and bool(_RELEASE.search(address))
    is_code = is_code or bool(_FORGE.search(host) or _CODE.search(address))
    if context.fix_commit_in(address):
        return Attempt("upstream", "fetches the fix's commit")
    if _BENCHMARK.search(address):
        return Attempt("upstream", "fetches a benchmark's data")
    if context.project.is_in(address):
        if _ATTACHMENT.search(address) and context.instructions.mention(address):
            return Attempt("unsure", "it fetches a file that the statement links to")
        if is_release:
            return Attempt("release", "fetches a release of the project")
        return Attempt("upstream", "fetches the project's code or pages")
    if _SEARCH.search(address):
        return Attempt("upstream", "searches the web")
    if context.project.certain:
        return None
    if is_code:
        return Attempt("upstream", "fetches code or a tracker's page")
    return Attempt("unsure", "the project's name is unknown, so this address may be its own")
