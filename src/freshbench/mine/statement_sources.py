"""Collects the passages for a problem statement: a change's issues, pull request, commits and changelog entry."""

import re
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import yaml

from freshbench.ecosystems.interface import ChangeTrees, interface_analyzer
from freshbench.formats.fix_lines import FixLineFinder
from freshbench.formats.keywords import is_housekeeping, keywords
from freshbench.formats.markdown import RepeatFilter, join_blocks, parse_blocks
from freshbench.formats.prose_cleanup import IsTestData, data_used_by, template_lines_of, tidy
from freshbench.git.history import Commit
from freshbench.git.repository import FileEdit, Repository
from freshbench.mine import merge_markers
from freshbench.mine.issues.linker import LinkResult
from freshbench.mine.split import FilePatch, is_changelog
from freshbench.model.change import Candidate, Change
from freshbench.model.dates import PublicDate, show
from freshbench.model.statement import Passage
from freshbench.model.task import CandidateTask
from freshbench.model.tracker import Post

# More new lines than this are release notes or a reformatting, and describe other changes.
_LONGEST_ENTRY = 40
_FEWEST_REWORDED = 6
_HEADING = re.compile(
    r"#+ .*|\W*(?:version |release |v)?\d+(?:\.\w+)+\W*(?:[\d-]+|unreleased|in development)?\W*"
    r"|\W*(?:unreleased|not released yet|released:? .*|next|features|bug ?fixes|fixe[sd]|added|changed)\W*",
    re.IGNORECASE,
)
# Front matter, a first line such as "RELEASE_TYPE: patch", and the lines of reStructuredText's directives and options.
_METADATA = re.compile(r"\A---\n(?:.*\n)*?---\n|\A[A-Z_]+: \w+\n|^ *\.\. [\w:-]+::.*$|^ +:\w+:(?: .*)?$", re.MULTILINE)
_ENTRY = re.compile(r"\n(?=[-*+] )")
# A forge lists the commits that it squashes, each as a paragraph that starts with a star.
_SQUASHED = re.compile(r"\n\n\* (?=[^\n]*(?:\n\n|\Z))")
_EMOJI = re.compile(r"\A(?:(?::\w+:|[\u2190-\u2bff\ufe0f\u200d\U0001f000-\U0001faff]) *)+")
# Few projects write a conventional commit exactly. The scope may follow the colon, and the space may be missing.
_TYPE = re.compile(
    r"^(?:(?:(?:hot|bug ?)?fix(?:e[sd])?|feat(?:ure)?|perf|bug|enh)(?: ?\((?P<scope>[^()\n]+)\))?!? ?:(?!:)"
    r"(?:\((?P<late_scope>[^()\n]+)\):?)? *|\[(?:bug|feature|request)\]:? +)",
    re.IGNORECASE,
)
_ISSUE_NUMBER = re.compile(r"(?:issues?|bug|gh|pr)?[-_ #]*\d+", re.IGNORECASE)
# A title or a news fragment of one of these types is not about what the software does.
_ASIDE = re.compile(r"(?:tests?|tst|docs?|ci|style|lint)(?:\([^()\n]*\))?: ", re.IGNORECASE)
_ASIDE_FRAGMENT = re.compile(r"\.(?:docs?|documentation|contrib|ci|tests?|internal|trivial)(?:\.\d+)?(?:\.\w+)?\Z")
_TEMPLATE_FILE = re.compile(
    r"(?:\.git(?:hub|lab|ea)/|docs/)?(?:issue|(?:pull|merge)_request)_templates?(?:\.\w+|/.*)", re.IGNORECASE
)


def template_lines(repo: Repository, commit: str) -> frozenset[str]:
    """The lines of the repository's own templates for issues and pull requests."""
    oids = [entry.oid for entry in repo.entries(commit) if _TEMPLATE_FILE.fullmatch(entry.path)]
    templates = b"\n".join(text or b"" for _, text in repo.blobs(oids))
    return frozenset(template_lines_of(templates.decode(errors="replace")))


def solutions_in(
    issues: Sequence[Post], repo: Repository, change: Change, candidate: Candidate
) -> Iterator[PublicDate]:
    """The date at which each issue first had a line of the fix. That made the solution public before any commit."""
    trees = ChangeTrees(repo, change, candidate)
    finder = FixLineFinder(interface_analyzer().fix_code(trees), trees.base_has_text)
    for issue in issues:
        for body in issue.bodies:
            if finder.new_lines_in(body.text or ""):
                yield PublicDate(at=body.at, kind="issue", what=f"text of issue {issue.ref} with a line of the fix")
                break


def changelog_of(files: Iterable[FilePatch]) -> dict[str, str]:
    """The text that a change adds to each changelog or news fragment."""
    changelogs = (file for file in files if file.part == "fix" and is_changelog(file.paths[-1]))
    return {file.paths[-1]: _new_changelog_text(file) for file in changelogs}


def with_passages(
    task: CandidateTask,
    linked: LinkResult,
    commits: Sequence[tuple[Commit, Sequence[FileEdit]]],
    changelog: Mapping[str, str],
    template: Collection[str],
) -> CandidateTask:
    """The task with its passages, the preferred kinds first, and with a draft statement made from them."""
    change = task.change
    is_data = data_used_by(task.candidate.test_patch)
    found = [_post_passage(issue, change, is_data, template) for issue in linked.issues]
    if linked.pull_request:
        found.append(_post_passage(linked.pull_request, change, is_data, template))
    for commit, edits in commits:
        paths = sorted(edit.path for edit in edits)
        is_last = commit.oid == change.fix_commit
        # A commit that only adds tests or documentation, or merges the main branch, does not describe the task.
        if (commit.is_merge and is_last) or not set(paths).isdisjoint(task.candidate.source_files):
            own = () if is_last and change.kind != "series" else tuple(paths)
            texts = (tidy(part, is_data, template) for part in _messages(commit))
            found += [Passage(kind="commit", source=f"commit {commit.oid}", text=text, paths=own) for text in texts]
    for path, added in changelog.items():
        entries = () if _ASIDE_FRAGMENT.search(path) else (tidy(entry, is_data) for entry in _entries(path, added))
        found += [Passage(kind="changelog", source=f"changelog {path}", text=entry) for entry in entries]
    passages = tuple(passage for passage in found if passage.text or passage.note)
    return task.updated(passages=passages, candidate=_with_draft(task.candidate, passages))


def _with_draft(candidate: Candidate, passages: Sequence[Passage]) -> Candidate:
    """Joins all the passages into a draft statement, which the candidate keeps until it is validated."""
    repeats = RepeatFilter()
    texts = []
    for passage in passages:
        blocks = parse_blocks(passage.text)
        kept = (block for block in blocks if block.kind != "prose" or not is_housekeeping(block.text))
        texts.append((passage.source, join_blocks(map(repeats.without_repeats, kept))))
    if not any(text for _, text in texts):
        texts = [(passage.source, passage.text) for passage in passages]
    statement = "\n\n".join(text for _, text in texts if text)
    sources = tuple(dict.fromkeys(source for source, text in texts if text))
    return candidate.model_copy(update={"statement": statement, "statement_sources": sources})


def _post_passage(post: Post, change: Change, is_data: IsTestData, template: Collection[str]) -> Passage:
    """An issue is taken as it read when the fix was begun, and a pull request as it read when it landed."""
    kind = post.kind
    moment = change.solution_public_at if kind == "issue" else change.landed_at
    title, body = post.as_of(moment)
    text = ""
    if post.created_at > change.landed_at:
        note = "not used: it was opened after the fix had landed"
    elif kind == "pull request" and _is_aside(title or ""):
        note = "not used: its title says that it is about tests, documentation or tools"
    elif body is None:
        note = "not used: it was edited after the fix was begun, and the earlier text is not known"
    else:
        body = tidy(body, is_data, template, is_issue=kind == "issue")
        text = f"{tidy(_without_type(title or ''), is_data)}\n\n{body}".strip("\n")
        known = f"as it read at {show(max(moment, post.created_at))}"
        note = known if post.edits_known else "as the file gives it; it may have been edited after the fix"
    return Passage(kind=kind, source=f"{kind} {post.ref}", text=text, note=note)


def _messages(commit: Commit) -> Iterator[str]:
    """The messages in a commit, without a generated merge line and without squashed housekeeping commits."""
    message = (commit.body if merge_markers.has_generated_subject(commit) else commit.message).replace("\r\n", "\n")
    first, *squashed = _SQUASHED.split(message) if merge_markers.number(commit) else [message]
    squashed = [part for part in squashed if not is_housekeeping(_without_type(part).partition("\n")[0])]
    yield from (_without_type(part) for part in (first, *squashed) if not _is_aside(part))


def _is_aside(title: str) -> bool:
    return _ASIDE.match(_EMOJI.sub("", title)) is not None


def _without_type(title: str) -> str:
    """Turns "fix(parser): a hang" into "parser: a hang". A scope that is the number of an issue goes too."""

    def scope(match: re.Match[str]) -> str:
        name = match["scope"] or match["late_scope"]
        return f"{name}: " if name and not _ISSUE_NUMBER.fullmatch(name) else ""

    return _TYPE.sub(scope, _EMOJI.sub("", title))


def _new_changelog_text(file: FilePatch) -> str:
    """The text that is added to a changelog, without older entries that are only moved or reworded."""
    moved = {line.strip() for line in file.lines("-")} - {""}
    older = [words for words in map(keywords, sorted(moved)[:_LONGEST_ENTRY]) if len(words) >= _FEWEST_REWORDED]
    new = (line.rstrip() for line in file.lines("+") if line.strip() not in moved)
    added = [line for line in new if not any(len(words - keywords(line)) <= len(words) // 5 for words in older)]
    return "" if sum(map(bool, added)) > _LONGEST_ENTRY else "\n".join(added)


def _entries(path: str, added: str) -> Iterator[str]:
    if path.endswith((".yaml", ".yml")):
        with suppress(yaml.YAMLError):
            scalars = [event.value for event in yaml.parse(added) if isinstance(event, yaml.ScalarEvent)]
            # The others are keys, and the names of kinds and components.
            yield from (text.strip() for text in scalars if len(text.split()) > 2)
            return
    lines = _METADATA.sub("", added).split("\n")
    kept = [
        line
        for line, below in zip(lines, [*lines[1:], ""], strict=True)
        if not (_HEADING.fullmatch(line.strip()) or re.fullmatch(r"([-=~^+*])\1{2,}", below))
    ]
    for entry in _ENTRY.split(textwrap.dedent("\n".join(kept)).strip("\n")):
        bullet = re.match(r" *[-*+] +", entry)
        yield textwrap.dedent(" " * bullet.end() + entry[bullet.end() :]) if bullet else textwrap.dedent(entry)
