import csv
import io
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.mine.issues.files import MAX_FILE_MB, IssueFile
from freshbench.model.errors import InputError
from freshbench.model.tracker import FetchResult, IssueRef

SAMPLES = Path(__file__).parent / "samples"
OPENED = datetime(2026, 1, 12, 15, 4, tzinfo=UTC)
BODY = "Parsing an empty file raises IndexError.\n\nIt should give an empty table."
ISSUES = json.loads((SAMPLES / "gh-issues.json").read_text())
ONE, TWO = map(json.dumps, ISSUES)


def fetch(path, name="Acme/Project"):
    found = IssueFile(path, name=name).fetch(datetime(2030, 1, 1, tzinfo=UTC))
    assert FetchResult.model_validate_json(found.model_dump_json()) == found
    return found


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("issues") / "issues.txt"

    def read(content, encoding="utf-8", **options):
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode(encoding))
        return fetch(path, **options)

    return read


def issue(number=1, **fields):
    return {"number": number, "createdAt": "2026-01-12T15:04:00Z", "title": "Title", "body": "Body", **fields}


@pytest.mark.parametrize("sample", ["gh-issues.json", "github-rest.jsonl", "gitlab.json", "gitlab.csv"])
def test_each_forge_s_export_gives_the_same_issues(sample):
    found = fetch(SAMPLES / sample)
    first, second = found.issues
    assert (found.source, found.state, found.problem) == (sample, "complete", "")
    assert (first.ref, first.kind, first.created_at) == (IssueRef(key="12"), "issue", OPENED)
    assert (first.as_of(OPENED), first.labels) == (("Crash on an empty file", BODY), ("bug", "parser"))
    assert (second.as_of(OPENED), second.labels, first.edits_known) == (("Keep the é in café", ""), (), False)


def test_jira_s_key_and_type_are_read_and_its_time_is_the_earliest_possible():
    first, second = fetch(SAMPLES / "jira.csv").issues
    assert (first.ref.key, first.labels, first.bodies[0].text) == ("PROJ-12", ("parser", "urgent", "Bug"), BODY)
    assert (first.created_at, second.edits_known) == (OPENED - timedelta(hours=14), False)


def test_jira_s_json_is_read(read):
    fields = {"summary": "Title", "created": "2026-01-12T16:04:00.000+0100", "issuetype": {"name": "Bug"}}
    found = read({"total": 80, "issues": [{"id": "10012", "key": "PROJ-12", "fields": fields}]})
    assert [(post.ref.key, post.created_at, post.labels) for post in found.issues] == [("PROJ-12", OPENED, ("Bug",))]
    assert (found.state, found.problem) == ("partial", "issues.txt holds 1 of 80 entries. Export every page.")


def test_what_fixed_an_issue_is_kept_if_it_is_in_this_repository(read):
    assert fetch(SAMPLES / "gh-issues.json").issues[0].fixed_by == ("#20",)
    assert [post.fixed_by for post in fetch(SAMPLES / "sheet.tsv").issues] == [("1a2b3c4d", "#20"), ()]
    cells = ["PR #5 and !6", "https://github.com/acme/project/commit/ABCDEF12", "n/a", "7.0; 1234567"]
    found = read([issue(number, fixed_by=cell) for number, cell in enumerate(cells, 1)])
    assert [post.fixed_by for post in found.issues] == [("#5", "#6"), ("abcdef12",), (), ("#7", "1234567")]


def test_merged_pull_requests_are_told_from_issues_and_from_unmerged_ones():
    found = fetch(SAMPLES / "gh-pulls.json")
    [pull], [unmerged] = found.pull_requests, found.issues
    assert (pull.merged_at.day, pull.merge_commit[:6]) == (15, "9f8e7d")
    assert pull.closes == (IssueRef(key="12"), IssueRef(repo="acme/plugin", key="3"))
    assert [(c.subject, c.authored_at.day, c.committed_at.day) for c in pull.commits] == [
        ("Read an empty file", 13, 14)
    ]
    assert (unmerged.ref.key, unmerged.kind) == ("19", "pull request")
    [mixed] = fetch(SAMPLES / "github-rest.jsonl").pull_requests
    assert (mixed.ref.key, mixed.merged_at, mixed.merge_commit) == ("20", pull.merged_at, None)


@pytest.mark.parametrize(
    "mark", [{"source_branch": "x"}, {"web_url": "https://h.test/acme/project/-/merge_requests/1"}]
)
def test_a_merge_request_does_not_take_an_issue_s_number(read, mark):
    common = {"iid": 1, "created_at": "2026-01-12T15:04:00Z"}
    found = read([common, {**common, **mark, "merged_at": "2026-01-13T00:00:00Z", "squash_commit_sha": "a" * 40}])
    assert [post.ref.key for post in (*found.issues, *found.pull_requests)] == ["1", "!1"]
    assert found.pull_requests[0].merge_commit == "a" * 40


@pytest.mark.parametrize(
    "text",
    [
        *(f"[{ONE}][{TWO}]", f"[[{ONE}],[{TWO}]]", f"{ONE}\r\n\r\n{TWO}\r\n", f"[{ONE}]\n\ufeff[{ONE},{TWO}]"),
        *(
            f'{{"title": "All", "issues": [{ONE},{TWO}]}}',
            f'{{"total_count": 2, "items": [{ONE}]}}{{"items": [{TWO}]}}',
        ),
        f'{{"data": {{"repository": {{"issues": {{"pageInfo": {{}}, "nodes": [{ONE},{TWO}]}}}}}}}}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_wrapping_of_json_does_not_matter(read, text, encoding):
    found = read(text, encoding)
    assert (found.state, found.issues) == ("complete", fetch(SAMPLES / "gh-issues.json").issues)


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\r\nNUMBER;Title ;CREATED_AT\r\n12;Title;12 Jan 2026\r\n;;\r\n",
        "Our issues\n\n,#,Summary,Opened,\n,#12,Title,2026/01/12,\n,#,Summary,Opened,\n",
        'ID, Title, Date\n12.0, "Title", 46034',
        "id|key|subject|created|date\n999|0012|Title|20260112|2026-06-01\n",
    ],
)
def test_a_sheet_is_read_as_people_save_it(read, text):
    [post] = read(text).issues
    assert (post.ref.key, post.titles[0].text, post.bodies[0].text) == ("12", "Title", None)
    assert post.created_at == datetime(2026, 1, 11, 10, tzinfo=UTC)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r")), st.sampled_from(",;\t"))
def test_any_text_survives_a_sheet(read, body, separator):
    sheet = io.StringIO()
    csv.writer(sheet, delimiter=separator).writerows([["key", "body", "created"], ["a-1", body, "2026-01-12"]])
    assert [(post.ref.key, post.bodies[0].text) for post in read(sheet.getvalue()).issues] == [("A-1", body.strip())]


def test_a_very_long_cell_and_half_a_character_are_kept(read):
    assert len(read(f"id,created,body\n1,2026-01-12,{'x' * 200_000}\n").issues[0].bodies[0].text) == 200_000
    assert read(issue(body="a\ud83d")).issues[0].bodies[0].text == "a\\ud83d"


def test_one_date_settles_the_order_for_its_column(read):
    months = [
        read(f"id,created\n1,03/05/2026\n2,{other}\n").issues[0].created_at.month for other in ("13/1/26", "1/13/26")
    ]
    assert months == [5, 3]


def test_edits_are_known_only_where_the_file_proves_it(read):
    fields = [{"updatedAt": "2026-02-01T00:00:00Z"}, {"updatedAt": "2026-01-12T15:04:00Z"}, {"lastEditedAt": None}]
    posts = read(
        [issue(number, **more) for number, more in enumerate([*fields, {"Last edited": "2026-02-01"}], 1)]
    ).issues
    assert [post.edits_known for post in posts] == [False, True, True, True]
    that_day = datetime(2026, 2, 1, 23, tzinfo=UTC)
    assert [post.as_of(that_day) for post in posts] == [("Title", "Body")] * 3 + [(None, None)]
    assert posts[-1].as_of(that_day + timedelta(1)) == ("Title", "Body")


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([issue(number) for number in range(1, 31)], "gh issue list --state all --limit"),
        ([issue(number, mergedAt=None) for number in range(1, 31)], "gh pr list --state merged --limit"),
        ([{"id": n, "created_at": "2026-01-12", "html_url": ""} for n in range(1, 31)], "--paginate"),
        ([issue(n, createdAt=None, created="2026-01-12", web_url="") for n in range(1, 21)], "glab api --paginate"),
        ("Issue key,Created\n" + "".join(f"A-{n},12/Jan/26\n" for n in range(1000)), "Jira's export may stop"),
        ({"isLast": False, "issues": [issue()]}, "another follows"),
        ([{"data": {"issues": {"nodes": [issue()], "pageInfo": {"hasNextPage": True}}}}], "another follows"),
        ([issue(state="OPEN")], "--state all"),
        ([issue(url="https://github.com/acme/other/issues/1")], "is about acme/other"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_export_that_looks_incomplete_says_so(read, entries, words):
    found = read(entries)
    assert (found.state, words in found.problem) == ("partial", True)


def test_a_list_of_another_length_is_complete(read):
    assert {read([issue(n + 1) for n in range(count)]).state for count in (29, 31)} == {"complete"}


def test_only_the_last_page_tells_whether_more_follow(read):
    pages = [{"nodes": [issue(n)], "pageInfo": {"hasNextPage": n == 1}} for n in (1, 2)]
    assert {read(content).state for content in (pages, "\n".join(map(json.dumps, pages)))} == {"complete"}


def test_linear_s_key_outranks_its_number(read):
    sheet = "ID,Title,Created,Parent issue\nENG-12,Title,Mon Jan 12 2026 15:04:00 GMT+0000 (GMT),ENG-1\n"
    for content in (sheet, {"data": {"issues": {"nodes": [issue(12, id="0a1b", identifier="ENG-12")]}}}):
        assert [(post.ref.key, post.created_at) for post in read(content).issues] == [("ENG-12", OPENED)]


def test_an_address_tells_whose_issue_it_is(read):
    upstream, fork, other = (issue(url=f"https://github.com/{repo}/issues/1") for repo in ("acme/a", "me/a", "acme/b"))
    for name in ("acme/a", "me/a", "a"):
        assert [str(post.ref) for post in read([upstream, other], name=name).issues] == ["#1", "acme/b#1"]
    assert [str(post.ref) for post in read([upstream, fork], name="me/a").issues] == ["acme/a#1", "#1"]


def test_a_look_up_answers_for_each_reference():
    answer = IssueFile(SAMPLES / "github-rest.jsonl", name="acme/project").look_up(
        [IssueRef(key=k) for k in ("20", "99")]
    )
    assert [(post.ref.key, post.kind) for post in answer.issues] == [("20", "pull request")]
    assert [(m.ref.key, m.why, m.for_good) for m in answer.missing] == [("99", "is not in github-rest.jsonl", True)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        *((empty, "holds no issue") for empty in ("", " \n", "[]", '{"issues": []}', "number,created\n")),
        ([{"number": 1, "title": "T"}], "entry 1: #1 has no creation date .* --json number,title,body,createdAt"),
        ([{"number": 1, "mergedAt": None}], "no creation date .* gh pr list .*mergedAt,mergeCommit"),
        ([issue(mergeCommit={"oid": "a" * 40})], 'without "mergedAt" .* gh pr list'),
        ([issue(mergedAt="2026-01-13", mergeCommit={"oid": "abc"})], "'mergeCommit': 'abc' is not a commit's hash"),
        ([issue(mergedAt="2026-01-13", commits=[{"oid": "a" * 40}])], "'commits': .* lacks its hash or its dates"),
        ([issue(mergedAt="2026-01-13", closingIssuesReferences=[{"id": "I_a"}])], "has no number"),
        (
            [
                issue(
                    closedByPullRequestsReferences=[{"number": 7, "repository": {"name": "é", "owner": {"login": "é"}}}]
                )
            ],
            "no valid repository",
        ),
        ([{"id": "I_kwDO", "createdAt": "2026-01-12"}], "'id': 'I_kwDO' is neither a number .* --json number"),
        ([issue(body={"type": "doc"})], "'body': it is not text"),
        ([issue(), issue(title="Other")], "entry 2 gives #1 again, and differs from entry 1"),
        ([issue(), 5], "entry 2: 5 is not an object"),
        ({"message": "Bad credentials", "status": "401"}, "a tracker's error.*Bad credentials"),
        ('{"number": 1, "number": 2}', "gives 'number' twice"),
        (f"{ONE}\n{TWO[:-9]}", r"line 2, column \d+: not JSON .* export it again"),
        ("[" * 100_000, "too deep"),
        ("<!DOCTYPE html><p>Sign in", "web page"),
        ("12\tOPEN\tCrash\tbug\t2026-01-12T15:04:00Z\n", "header .* --json"),
        ("number,id,created\n1,71,2026-01-12\n,72,2026-01-12\n", "line 3 has no number or key"),
        ('id,body,created,date\n1,"a\nb",2026-01-12,\n2,c,,2026-06-01\n', "line 4: #2 has no creation date"),
        ("id,Created\n1,\x1b[2Jsoon\n", r"line 2, 'Created': '\\x1b\[2Jsoon' is not a date"),
        ("id,created,Created\n1,2026-01-12,2025-01-12\n", "line 2, 'created': it is given twice"),
        ("id,created\n1,05/05/2026\n2,03/02/2026\n", "line 3, 'created': '03/02/2026' is ambiguous .* year first"),
        ("id,created\n1,13/02/2026\n2,02/13/2026\n", "line 3, .*'02/13/2026' and '13/02/2026' put the day"),
        ("id,created\n1,25/01/26\n2,25/12/69\n", "line 3, .*'25/12/69' reads as 2069-12-24 .* in the future"),
        ("id,created,commit\n1,2026-01-12,1.23E+07\n", "line 2, 'commit': .* does not name what fixed"),
        ("id,created,title\n1,2026-01-12,Crash, again\n", "line 2 has 4 cells"),
        ('id,created,body\n1,2026-01-12,"It\ncra', "line 2: a quoted cell does not end"),
        ("id,created,title,body\n1,2026-01-12,Cra", "line 2 stops after 3 of 4 cells"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_named_with_its_place_and_a_remedy(read, content, words):
    with pytest.raises(InputError) as caught:
        read(content)
    assert caught.value.remedy
    assert re.search(words.replace(" .* ", ".*"), str(caught.value), re.DOTALL)


def test_a_file_that_cannot_be_read_is_refused(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_FILE_MB * 2**20 + 1)
    for name, words in (("huge.json", "limit of 100 MB"), ("absent.csv", "Cannot read"), ("a.xlsx", "as CSV")):
        with pytest.raises(InputError, match=words):
            fetch(tmp_path / name)


FIELDS = [
    *("number", "url", "createdAt", "title", "labels", "mergedAt", "mergeCommit", "commits", "commit", "oid", "nodes"),
    *("pull_request", "lastEditedAt", "closingIssuesReferences", "closedByPullRequestsReferences", "state", "fields"),
]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.just("2026-01-12"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=3),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(FIELDS), values, max_size=4))
def test_any_value_in_any_field_gives_a_post_or_a_message(read, fields):
    try:
        found = read([issue() | fields])
        outcome = found.issues or found.pull_requests
    except InputError as error:
        outcome = error.remedy
    assert outcome
