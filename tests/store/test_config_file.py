import re

import pytest

from freshbench.model.errors import InputError
from freshbench.store import load_config

CLEAN = """\
cutoff = "2025-12-31"
runtime = "local"

[limits]
memory_mb = 512

[[repos]]
source = "acme/lib"

[repos.recipe]
test_paths = ["spec/unit"]
env = { Mixed_Case = "1" }
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "freshbench.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace('"2025-12-31"', "2025-12-31"),
        CLEAN.replace("memory_mb", "Memory-MB").replace("local", "Local"),
        CLEAN.replace('["spec/unit"]', "'.\\spec\\unit\\'"),
        CLEAN.replace("[[repos]]", "[repos]"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved) == load(CLEAN)
    assert load(saved).repos[0].recipe.env == {"Mixed_Case": "1"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('cutof = "2025"', "Did you mean cutoff?"),
        ('[limits]\ncutoff = "2025"', "It belongs at the top"),
        ('[[repos]]\nsource = "a/b"\npython = "3.12"', "It belongs under [repos.recipe]"),
        ('[[repos]]\nsource = "a/b"\nrecipe.python = 3.10', "in quotes"),
        ('[[repos]]\nsource = "a/b"\nrecipe.packages = ["--index-url=x"]', "by name"),
        ('[[repos]]\nsource = "a/b"\nrecipe.tools = ["other::gcc"]', "conda-forge package"),
        ('[[repos]]\nsource = "a/b"\nrecipe.test_paths = ["../up"]', "inside the repository"),
        ('[[repos]]\nname = "a"', "repos[1].source is missing"),
        ("[limits]\nmemory_mb = 0", "limits.memory_mb cannot be 0"),
        ("[limits]\ntest_seconds = inf", "limits.test_seconds cannot be inf"),
        ("cutoff = 2025-Q4", "not valid TOML"),
        ("format = 2\nnew_key = 1", "Upgrade freshbench"),
        ("cutoff = 2025\nCUTOFF = 2024", "twice"),
        (b"# caf\x81 \n", "line 1: the text is not UTF-8"),
        ('decisions = "~\\u0000"', "holds \\u0000"),
        pytest.param(f"margin_days = {'9' * 5000}", "number too long", id="digits"),
        pytest.param(f"margin_days = 0x{'f' * 5000}", "number too long", id="hexadecimal"),
        pytest.param(f"cutoff{'.a' * 60} = 1", "nested over 20 deep", id="deep"),
        # It has no value, so the parser would give another error.
        pytest.param("a" + """ . "b".'c'.d""" * 1000, "nested over 20 deep", id="refused before it is parsed"),
        pytest.param("#" * 2**21, "over the limit of 1 MB", id="huge"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


def test_a_relative_path_is_taken_from_the_file_s_folder(load, tmp_path):
    (tmp_path / "clone").mkdir()
    assert [repo.source for repo in load('repos = ["clone", "a/b"]').repos] == [str(tmp_path / "clone"), "a/b"]


def test_a_name_too_long_for_a_file_is_not_taken_for_one(load):
    assert load(f'repos = "{"a" * 300}"').repos[0].source == "a" * 300
