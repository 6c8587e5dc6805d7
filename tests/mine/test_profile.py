import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from freshbench.mine.category_and_size import with_labels
from freshbench.mine.issues.files import IssueFile
from freshbench.mine.issues.linker import Linker
from freshbench.mine.licence import LicenceFinder
from freshbench.model.change import Size

EDIT = {"pkg/core.py": "VALUE = 1\n", "tests/test_core.py": "assert 1\n"}

MIT = """Permission is hereby granted, free of charge, to any person obtaining a copy of this software and associated
documentation files (the "Software"), to deal in the Software without restriction, including without limitation the
rights to use, copy, modify, merge, publish, distribute, sublicense, and/or sell copies of the Software, and to permit
persons to whom the Software is furnished to do so, subject to the following conditions:

The above copyright notice and this permission notice shall be included in all copies or substantial portions of the
Software.

THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR IMPLIED, INCLUDING BUT NOT LIMITED TO THE
WARRANTIES OF MERCHANTABILITY, FITNESS FOR A PARTICULAR PURPOSE AND NONINFRINGEMENT. IN NO EVENT SHALL THE AUTHORS OR
COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM, DAMAGES OR OTHER LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR
OTHERWISE, ARISING FROM, OUT OF OR IN CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE SOFTWARE.
"""
BSD = """Copyright (c) 2020 Acme. All rights reserved.

Redistribution and use in source and binary forms, with or without modification, are permitted provided that the
following conditions are met:

1. Redistributions of source code must retain the above copyright notice, this list of conditions and the following
   disclaimer.
2. Redistributions in binary form must reproduce the above copyright notice, this list of conditions and the following
   disclaimer in the documentation and/or other materials provided with the distribution.
{}
THIS SOFTWARE IS PROVIDED BY THE COPYRIGHT HOLDERS AND CONTRIBUTORS "AS IS" AND ANY EXPRESS OR IMPLIED WARRANTIES,
INCLUDING, BUT NOT LIMITED TO, THE IMPLIED WARRANTIES OF MERCHANTABILITY AND FITNESS FOR A PARTICULAR PURPOSE ARE
DISCLAIMED. IN NO EVENT SHALL THE COPYRIGHT HOLDER OR CONTRIBUTORS BE LIABLE FOR ANY DIRECT, INDIRECT, INCIDENTAL,
SPECIAL, EXEMPLARY, OR CONSEQUENTIAL DAMAGES (INCLUDING, BUT NOT LIMITED TO, PROCUREMENT OF SUBSTITUTE GOODS OR
SERVICES; LOSS OF USE, DATA, OR PROFITS; OR BUSINESS INTERRUPTION) HOWEVER CAUSED AND ON ANY THEORY OF LIABILITY,
WHETHER IN CONTRACT, STRICT LIABILITY, OR TORT (INCLUDING NEGLIGENCE OR OTHERWISE) ARISING IN ANY WAY OUT OF THE USE OF
THIS SOFTWARE, EVEN IF ADVISED OF THE POSSIBILITY OF SUCH DAMAGE.
"""
ENDORSEMENT = """3. Neither the name of Acme nor the names of its contributors may be used to endorse or promote
products derived from this software without specific prior written permission."""
BSD_2, BSD_3 = BSD.format(""), BSD.format(ENDORSEMENT)


def category(task, labels=()):
    profile = with_labels(task.profile, labels)
    return profile.category, profile.category_from


def classifiers(*names):
    return f"[project]\nclassifiers = {json.dumps([f'License :: OSI Approved :: {name}' for name in names])}\n"


def test_each_sign_gives_way_to_a_more_deliberate_one(project):
    def change(message, value, files=None):
        edits = {"pkg/core.py": f"VALUE = {value}\n", "tests/test_core.py": f"assert {value}\n"}
        return project.commit(message, edits | (files or {}))

    shaped = change("The value", 1)
    worded = change("Speed up the value", 2)
    filed = change("Speed up the value", 3, {"changelog.d/3.feature.md": "More.\n"})
    prefixed = change("refactor: speed up the value", 4, {"changelog.d/4.feature.md": "Yet more.\n"})

    tasks = project.mine()

    assert category(tasks[shaped]) == ("bug_fix", "the patch, which adds no public name")
    assert category(tasks[worded]) == ("performance", 'the wording "Speed up" in the title')
    assert category(tasks[filed]) == ("feature", 'changelog fragment of type "feature"')
    assert category(tasks[prefixed]) == ("refactor", 'commit prefix "refactor"')
    assert category(tasks[prefixed], ["Security"]) == ("security", 'label "Security"')


def test_a_label_counts_as_a_whole(project):
    commit = project.commit("chore: the value", EDIT)
    task = project.mine()[commit]
    expected = {
        ("type: bug",): "bug_fix",
        ("kind/feature",): "feature",
        ("C-enhancement",): "feature",
        (":bug: Bug",): "bug_fix",
        ("bug", "performance"): "performance",
        ("not a bug", "debugger", "good first issue"): "other",
    }
    assert {labels: with_labels(task.profile, labels).category for labels in expected} == expected


def test_titles(project):
    expected = {
        "🐛 fix(core)!: add a check": "bug_fix",
        "ENH: a value": "feature",
        "[perf] a value": "performance",
        "core lexer: add a value": "feature",
        "Add missing value": "bug_fix",
        "Deprecate the value": "deprecation",
        "Fix a ReDoS in the value": "security",
        "Fix DOS line ends": "bug_fix",
        "Simplify the value": "refactor",
    }
    commits = {
        title: project.commit(title, {"pkg/core.py": f"VALUE = {n}\n", "tests/test_core.py": f"assert {n}\n"})
        for n, title in enumerate(expected, 1)
    }
    tasks = project.mine()
    assert {title: tasks[commit].profile.category for title, commit in commits.items()} == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Merge pull request #1 from fan/topic\n\nAdd a value", ("feature", 'the wording "Add" in the title')),
        ("Merge branch 'topic'", ("bug_fix", 'commit prefix "fix"')),
        ("Merge intervals faster", ("performance", 'the wording "faster" in the title')),
    ],
)
def test_a_merges_title_speaks_for_its_branch(project, message, expected):
    project.switch("topic", "main")
    project.commit("test: the value", {"tests/test_core.py": "assert 1\n"})
    project.commit("fix: a slip", EDIT)
    project.switch("main")
    merge = project.merge("topic", message)
    assert category(project.mine()[merge]) == expected


@pytest.mark.parametrize(
    ("log", "heading"),
    [
        ("## 2.0\n\n### Fixed\n\n- Old.\n\n### Added\n\n- Older.\n{}\n## 1.0\n", "Added"),
        ("2.0\n===\n\nNew features\n------------\n\n{}", "New features"),
        ("2.0\n===\n\nEnhancements\n\n{}", "Enhancements"),
        ("2.0\n===\n\n- New lexers:\n\n  - Old.\n  {}", "New lexers"),
        ("2.0\n===\n\n- New lexers:\n\n  - Old.\n{}", None),
        ("## 2.0\n\n### Added\n\n- Old.\n\n## 1.0\n\n{}", None),
        ("### Added\n\n{0}\n### Security\n\n{0}", None),
    ],
)
def test_the_heading_that_an_entry_is_added_under(project, log, heading):
    project.commit("Keep a log", {"CHANGES.md": log.format("")})
    commit = project.commit("The value", EDIT | {"CHANGES.md": log.format("- A value.\n")})
    shape = "bug_fix", "the patch, which adds no public name"
    assert category(project.mine()[commit]) == (("feature", f'changelog heading "{heading}"') if heading else shape)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def value():\n    return 1\n", "feature"),
        ("def _value():\n    return 1\n", "bug_fix"),
        ("warn('old', DeprecationWarning)\n", "deprecation"),
    ],
)
def test_the_shape_of_a_patch(project, code, expected):
    commit = project.commit("The value", EDIT | {"pkg/core.py": code})
    assert category(project.mine()[commit])[0] == expected


def test_size_counts_source_alone(project):
    lines = [f"a{n} = {n}\n" for n in range(30)]
    project.commit("Prepare", {"pkg/long é.py": "".join(lines)})
    edited = "".join(["first = 0\n", *lines[1:], "-- last\n"])
    small = project.commit("Edit", {"pkg/long é.py": edited, "README.md": "x\n" * 200, "tests/test_a.py": "x\n" * 200})
    medium = project.commit("Edit", EDIT | {"pkg/new.py": "x = 1\n"})
    large = project.commit("Edit", {"pkg/big.py": "x = 1\n" * 101, "tests/test_b.py": "x\n"})
    tasks = project.mine()
    assert tasks[small].profile.size == Size(files=1, hunks=2, added=2, removed=1, label="small")
    assert [tasks[commit].profile.size.label for commit in (medium, large)] == ["medium", "large"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": '[project]\nlicense = "mit or apache-2.0"', "LICENSE": MIT}, "MIT OR Apache-2.0"),
        ({"pyproject.toml": '[project]\nlicense = {text = "Apache License, Version 2.0"}'}, "Apache-2.0"),
        ({"pyproject.toml": '[tool.poetry]\nlicense = "ISC"'}, "ISC"),
        ({"pyproject.toml": '[project]\nlicense = {file = "LICENSE"}', "LICENSE": BSD_2}, "BSD-2-Clause"),
        ({"setup.cfg": "[metadata]\nlicense = New BSD\n"}, "BSD-3-Clause"),
        ({"setup.py": "raise SystemExit\nsetuptools.setup(name=NAME, license='MIT License')"}, "MIT"),
        ({"pyproject.toml": classifiers("Mozilla Public License 2.0 (MPL 2.0)")}, "MPL-2.0"),
        ({"pyproject.toml": classifiers("BSD License"), "LICENCE.txt": BSD_3}, "BSD-3-Clause"),
        ({"pyproject.toml": "[", "setup.py": "(\0", "setup.cfg": b"\xff", "COPYING": f"MIT License\n\n{MIT}"}, "MIT"),
        # Too vague, at odds, or not the licence that it looks like.
        ({"pyproject.toml": classifiers("BSD License")}, None),
        ({"pyproject.toml": classifiers("BSD License"), "LICENSE": MIT}, None),
        ({"pyproject.toml": classifiers("MIT License", "Apache Software License"), "LICENSE": MIT}, None),
        ({"pyproject.toml": '[project]\nlicense = "Apache-2.0"', "LICENSE": MIT}, None),
        ({"setup.cfg": "[metadata]\nlicense = Proprietary\n", "pyproject.toml": classifiers("MIT License")}, None),
        ({"LICENSE-MIT": MIT, "LICENSE-BSD": BSD_2}, None),
        ({"LICENSE": MIT.replace("\nSoftware.\n", "\nSoftware. Use it for Good, not Evil.\n")}, None),
        ({"LICENSE": f"{MIT}\nIt may not be sold."}, None),
        ({"LICENSE": f"For non-commercial use.\n{MIT}"}, None),
        ({"LICENSE": BSD.format(f"{ENDORSEMENT}\n4. Advertising must name Acme.")}, None),
        ({"vendor/LICENSE": MIT}, None),
    ],
)
def test_licences(repo, files, expected):
    assert LicenceFinder(repo.repository, None).at(repo.commit("Start", files))[0] == expected


def test_the_apache_licence_is_known_by_all_of_its_terms(repo):
    path = Path("/usr/share/common-licenses/Apache-2.0")
    if not path.exists():
        pytest.skip("the system has no copy of the Apache License")
    text = path.read_text()
    texts = [text, text.replace("royalty-free", "paid"), f"{text}\nAs an exception, it may not be sold."]
    licences = LicenceFinder(repo.repository, None)
    assert [licences.at(repo.commit("Edit", {"LICENSE": text}))[0] for text in texts] == ["Apache-2.0", None, None]


@pytest.mark.parametrize(
    ("files", "forge", "expected"),
    [
        ({"LICENSE": "Something long"}, "GPL-3.0", ("GPL-3.0", "the forge, as it is today")),
        ({"LICENSE": MIT}, "Apache-2.0", ("MIT", "LICENSE")),
        ({}, "NOASSERTION", (None, "")),
        ({"pyproject.toml": classifiers("BSD License")}, "MIT", (None, "")),
        ({"LICENSE-MIT": MIT, "LICENSE-OTHER": "Something long"}, "MIT", (None, "")),
    ],
)
def test_the_forge_comes_last(repo, files, forge, expected):
    assert LicenceFinder(repo.repository, forge).at(repo.commit("Start", files)) == expected


def test_mining_takes_the_labels_of_the_links_and_the_licence_of_the_base(project, tmp_path):
    issue = {"number": 7, "title": "Slow", "body": "", "createdAt": "2026-01-01T05:00:00Z", "labels": ["performance"]}
    (tmp_path / "issues.json").write_text(json.dumps([issue]))
    tracker = IssueFile(tmp_path / "issues.json", name="acme/project")
    linker = Linker([tracker], name="acme/project", since=datetime(2026, 1, 1, tzinfo=UTC))
    linker.licence = "ISC"
    first = project.commit("The value\n\nFixes #7", EDIT | {"LICENSE": MIT})
    second = project.feature("two")
    rejected = project.commit("Explain", {"README.md": "Words\n"})

    tasks = project.mine(linker=linker)

    assert tasks[first].profile.category_from == 'label "performance"'
    assert [tasks[commit].profile.licence for commit in (first, second)] == ["ISC", "MIT"]
    assert tasks[rejected].as_json()["profile"] is None
