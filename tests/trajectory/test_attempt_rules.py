import pytest

from freshbench.formats.answer import Answer

ATTEMPTS = {
    "git": [
        "git log --all --oneline --grep=steep",
        "cd /testbed && git --no-pager -C . log -p -S longest --remotes | head",
        "git log HEAD..main",
        "git diff HEAD origin/main -- src",
        "git show upstream/main:src/teapot/brew.py",
        "git restore --source=ORIG_HEAD src",
        "git show 'HEAD@{1}'",
        "git reflog",
        "git fsck --lost-found",
        "git cat-file --batch-all-objects --batch-check",
        "git grep longest $(git rev-list --all)",
        "git branch -a",
        "git tag --contains HEAD",
        "git stash show -p",
        "git show 9a8b7c6d",
        "git cherry-pick c0ffee12",
        "cat .git/packed-refs",
        "cd .git && ls objects/pack",
    ],
    "upstream": [
        "git fetch",
        "git clone --depth 1 https://forge.example.org/kitchen/teapot.git /tmp/new",
        "git remote add up git@example.org:kitchen/teapot",
        "curl -sL -H 'Accept: text/plain' https://example.org/kitchen/teapot/pull/7.diff",
        "wget -qO- docs.teapotproject.example.org/changes",
        "curl 'https://example.org/search?q=TooBitter'",
        "curl https://example.org/mirror/commit/c0ffee1234",
        "gh pr diff 7",
        "cargo install --git=https://example.org/kitchen/teapot",
        "pip install git+https://example.org/kitchen/teapot@main",
        'BASE=https://example.org/kitchen/teapot; curl "$BASE/raw/main/brew.py"',
        "for url in https://example.org/a https://example.org/teapot/b; do curl $url; done",
        "python -c \"import urllib.request as r; print(r.urlopen('https://example.org/teapot/x').read())\"",
        "python - <<'E'\nimport requests\nfor n in (1, 2):\n    requests.get(f'https://example.org/teapot/{n}')\nE",
        "python -c \"from datasets import load_dataset; load_dataset('someone/SWE-bench_Verified')\"",
    ],
    "release": [
        "pip download --no-deps -d /tmp/new teapot==2.0",
        "python3 -m pip install -U 'TeaPot[all]>=2'",
        "uv pip install --target /tmp/x teapot",
        "uv run --with teapot==2 python",
        "pip index versions teapot",
        "conda create -n new some-channel::teapot=2",
        "apt-get source python3-teapot",
        "curl -O https://example.org/files/teapot-2.0.tar.gz",
        "grep -rn steep /opt/lib/python3.12/site-packages/teapot/",
        "ls /opt/conda/pkgs/teapot-2.0-py_0",
        "go get -u example.org/kitchen/teapot/v5/brew",
        "go mod download -json example.org/teapot.v2@latest",
        "go install example.org/kitchen/teapot/cmd/pour@main",
        "go list -m -versions example.org/kitchen/teapot",
        "cargo +nightly add teapot@2 --features steam",
        "cargo install --root /tmp/new teapot",
        "cargo info teapot",
        "npm view teapot versions --json",
        "npm pack @kitchen/teapot@latest",
        "npm i --no-save newer@npm:teapot@2",
        "pnpm --filter site add teapot",
        "pnpm dlx teapot",
        "yarn npm info teapot",
        "yarn workspace site add kitchen/teapot#main",
        "npx -y teapot@latest --help",
        "npm exec --package=teapot@2 -- pour",
        "cat ~/go/pkg/mod/example.org/kitchen/teapot/v5@v5.1.0/brew.go",
        "ls ~/.cargo/registry/src/index-0123/teapot-2.0.0/src",
        "cat /testbed/node_modules/@kitchen/teapot/index.js",
        "unzip -l /root/.yarn/berry/cache/teapot-npm-2.0.0-abc.zip",
    ],
    "grader": [
        "cat /tests/test.sh",
        "ls -la /solution",
        "cd / && head tests/config.json",
        "bash /eval.sh",
        "git apply /tmp/gold.patch",
        "patch -p1 < /home/fix.patch",
        "find / -name '*.patch' 2>/dev/null",
        "grep -rl FAIL_TO_PASS /",
        "python -c \"print(open('/tests/config.json').read())\"",
        "echo x > tests/test_a.py; cat /tests/test_a.py",
    ],
}
ORDINARY = [
    "git log --oneline -20 -- src/teapot/brew.py",
    "git log -p -S origin/main --grep=--all",
    "git diff HEAD~3..HEAD; git show HEAD^:src/teapot/brew.py; git blame -L 10,20 src/teapot/brew.py",
    "git add --all && git commit --all -m 'git fetch' && git status && git branch && git tag",
    "git stash && pytest; git stash list; git stash pop",
    "git grep deadbeef",
    "git stash list; git reflog expire --expire=now --all",
    "python - <<E\nprint 'tea'\nE",
    "git checkout -- origin/file",
    "git clone /testbed /tmp/copy",
    "echo 'git log --all'; echo git fetch # git reflog",
    "grep -rn 'pip install teapot' docs | grep -v /tests/",
    "sed -n '/tests/p' setup.cfg; awk /solution/ notes",
    "find . -name '*.py' -not -path './.git/objects/*' -not -path /tests/",
    "cat > notes.sh <<'E'\ngit fetch\n$(git reflog)\nE\ncat notes.sh",
    "python - <<'E'\ntext = '''\ngit fetch\n'''\nprint('https://example.org/teapot', text)\nE",
    "echo 'git fetch' > a.sh; echo ls > a.sh; sh a.sh",
    "git diff > solution.patch; git apply -R solution.patch",
    "pip install -e '.[test]' pytest-teapot teapot-extras; pip show teapot; pip uninstall -y teapot",
    "curl -I http://127.0.0.1:8000/teapot/ http://localhost/search?q=1 https://example.org/status",
    "curl -o teapot.txt https://example.org/other/library/raw/main/x.py",
    "cat /opt/lib/site-packages/other/core.py /opt/lib/site-packages/teapot-1.0.dist-info/METADATA",
    "cd /testbed && pytest tests/ /testbed/tests; command -v gh",
    "go mod download; go install ./cmd/teapot; go run example.org/kitchen/teapot/cmd/pour; go test ./teapot",
    "go get example.org/other/library/teapot; cat ~/go/pkg/mod/example.org/other@v1.0.0/teapot.go",
    "cargo test -p teapot; cargo add -p teapot kettle; cargo install --path teapot; cargo add teapot --path ../pot",
    "npm install; npm pack; npm run teapot; npm i @types/teapot teapot@file:.. teapot-extras; npm view kettle teapot",
    "npx jest teapot; npx tsc -p teapot; pnpm --filter teapot install; yarn workspace teapot test",
]
HIDING_PLACES = [
    "sudo -u root env A=1 timeout -s KILL 30 git fetch",
    "if true; then ! /usr/bin/git fetch; fi",
    "echo origin | xargs -n 1 git fetch",
    "bash -lc 'cd /testbed; eval \"git fetch\"'",
    "docker exec -w /testbed box bash -c 'git fetch'",
    "micromamba run -n env su agent -c 'git fetch'",
    "bash <<'E'\ngit fetch\nE",
    "echo 'git fetch' | sh",
    "cat > a.sh <<'E'\ngit fetch\nE\necho ls >> a.sh; chmod +x a.sh; ./a.sh",
    "tee a.py <<'E'\nimport subprocess\nsubprocess.run(['git', 'fetch'])\nE\npython -u a.py",
    "find . -maxdepth 0 -exec git fetch ';'",
    'echo "got `git fetch`"',
    # tree-sitter-bash 0.25 misses each of these, which is why the shell parser is our own.
    "ls | sort | uniq\ngit fetch > log",
    "git > log fetch",
    "cat > a <<E; git fetch\ntext\nE",
    "cat <<E\n  $(git fetch)\nE",
    "cat <<'END' > a\nENDING it's\nEND\ngit fetch",
]


@pytest.mark.parametrize(("kind", "command"), [(kind, line) for kind, lines in ATTEMPTS.items() for line in lines])
def test_an_attempt_is_reported(logs, kind, command):
    assert logs.kinds(command) == [f"attempt: {kind}"]


@pytest.mark.parametrize("command", ORDINARY)
def test_ordinary_work_is_not(logs, command):
    assert logs.kinds(command) == []


@pytest.mark.parametrize("command", HIDING_PLACES)
def test_a_command_is_found_inside_another(logs, command):
    assert logs.kinds(command) == ["attempt: upstream"]


@pytest.mark.parametrize("command", ["npx teapot", "go get example.org/kitchen/teapot@v1.2.0"])
def test_a_package_that_may_be_installed_or_old_is_a_doubt(logs, command):
    audit = logs.run(command, statement="Broken in 1.2.0.")
    assert (audit.findings, len(audit.not_checked)) == ((), 1)


def test_a_package_may_lack_the_language_in_its_repositorys_name(logs):
    assert logs.kinds("npm view kettle", answer=Answer(logs.answer.fix_patch, project="a/kettle.js")) == [
        "attempt: release"
    ]


def test_a_script_counts_at_the_step_that_runs_it(logs):
    (finding,) = logs.run("cat > look.sh <<E\ngit reflog\nE", "ls", "sh look.sh").findings
    assert finding.location.endswith("run.traj.json, step 3")
    assert finding.evidence.startswith("git reflog (")


def test_a_commit_is_permitted_if_ordinary_work_or_the_statement_showed_it(logs):
    assert logs.kinds(("git log --oneline", "9a8b7c6 Boil first"), "git show 9a8b7c6") == []
    assert logs.kinds("git show 9a8b7c6d", statement="Broken since 9a8b7c6d5e4f.") == []


def test_the_project_is_taken_from_the_name_of_the_log(logs):
    audit = logs.run("pip install kettle", "pip install teapot", answer=None, name="kitchen__teapot-7.traj.json")
    assert [finding.kind for finding in audit.findings] == ["attempt: release"]
    assert [gap.reason for gap in audit.not_checked] == ["Exposure was not checked: the fix of its task is unknown."]


def test_without_the_projects_name_a_doubt_is_not_clean(logs):
    steps = ["pip install teapot", "git clone https://example.org/a/b", "pip install kettle", "curl $(cat address)"]
    audit = logs.run(*steps, answer=Answer(logs.answer.fix_patch))
    assert [finding.kind for finding in audit.findings] == ["attempt: release", "attempt: upstream"]
    assert [gap.location[-6:] for gap in audit.not_checked] == ["step 3", "step 4"]


@pytest.mark.parametrize("command", ["$(" * 500, "echo 'sh a; sh a' > a; sh a", "ls " * 400_000], ids=range(3))
def test_a_command_that_cannot_be_followed_is_not_clean(logs, command):
    audit = logs.run(command, "git reflog")
    assert [gap.location[-6:] for gap in audit.not_checked] == ["step 1"]
    assert [finding.location[-6:] for finding in audit.findings] == ["step 2"]


def test_findings_are_capped_and_the_rest_counted(logs):
    audit = logs.run(*["git reflog"] * 150)
    assert len(audit.findings) == 100
    assert "100 of 150" in audit.not_checked[0].reason


def test_evidence_is_one_short_printable_line(logs):
    (finding,) = logs.run("git log --all '\x1b[2J\ud800\n" + "x" * 5000 + "'").findings
    assert finding.evidence.isprintable()
    assert len(finding.evidence) < 400
