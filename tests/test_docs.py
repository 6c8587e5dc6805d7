"""The docs name every command, key and reason, and their links and examples work."""

import re
from pathlib import Path

import pytest
import yaml

from freshbench.cli.command_table import COMMANDS
from freshbench.model.config import (
    Config,
    Limits,
    Recipe,
    ReleaseSettings,
    RepoConfig,
    SeriesSizes,
    Sizes,
    SpeedupSettings,
)
from freshbench.model.release import ReleasePolicy
from freshbench.model.status import MEANINGS, Reason
from freshbench.store import load_config
from support.reference import reference

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in (*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")))}
CONFIGURATION = PAGES[ROOT / "docs/reference/configuration.md"]


def test_every_command_is_in_the_table_and_in_a_guide():
    names = {name for group in COMMANDS.values() for name in group}
    assert names == {path.stem for path in ROOT.glob("src/freshbench/cli/commands/[a-z]*.py")}
    guides = "\n".join(text for path, text in PAGES.items() if path.name not in ("cli.md", "CHANGELOG.md"))
    assert [name for name in names if not re.search(rf"(freshbench |`){name}\b", guides)] == []


def test_the_help_of_every_command_has_an_example_and_nothing_cut_short():
    helps = dict(re.findall(r"^## ([\w ]+)\n+```(.*?)```", reference(), re.M | re.S))
    assert [name for name, text in helps.items() if f"Example: freshbench {name}" not in text] == []
    assert not re.search(r"[a-z]\.\.\.$", reference(), re.M)


def test_the_reference_is_what_help_prints():
    assert PAGES[ROOT / "docs/reference/cli.md"] == reference(), "run `make docs`"


def test_every_option_in_a_command_of_the_docs_exists():
    helps = dict(re.findall(r"^## (\w+).*?```(.*?)```", reference().replace("## audit ", "## audit_"), re.M | re.S))
    for text in PAGES.values():
        for name, rest in re.findall(r"(?:^    |`)freshbench ((?:audit )?\w+)([^`#\n]*)", text, re.MULTILINE):
            options = re.findall(r"(?<= )--[a-z-]+", rest.partition(" -- ")[0])
            assert [option for option in options if option not in helps[name.replace(" ", "_")]] == [], name


def test_the_cluster_listens_on_loopback_unless_told_otherwise():
    services = yaml.safe_load((ROOT / "infra/compose.yaml").read_text())["services"]
    for service in services.values():
        hosts = re.findall(r"(?:--host |listen_addresses=|--dashboard-address )(\S+)", service["command"])
        assert {re.sub(r"^\$\{\w+:-|\}|:\d+$", "", host) for host in hosts} == {"127.0.0.1"}


def test_the_cluster_uses_mutual_tls():
    services = yaml.safe_load((ROOT / "infra/compose.yaml").read_text())["services"]
    for role in ("scheduler", "worker"):
        flags = f"--protocol tls --tls-ca-file /tls/ca.pem --tls-cert /tls/{role}.pem --tls-key /tls/{role}.key"
        assert flags in services[role]["command"]


def test_every_key_is_described_with_its_default(tmp_path):
    sections = {"limits", "sizes", "series", "speedup", "release", "repos", "recipe"}
    keys = {*Config.model_fields, *RepoConfig.model_fields, *Recipe.model_fields, *ReleaseSettings.model_fields}
    assert {key for key in keys if f"`{key}`" not in CONFIGURATION} <= sections
    assert [
        key
        for key, value in (*Limits(), *Sizes(), *SeriesSizes(), *SpeedupSettings(), *ReleasePolicy())
        if f"| `{key}` | {value} |" not in CONFIGURATION
    ] == []
    (tmp_path / "example.toml").write_text(re.search(r"```toml\n(.*?)```", CONFIGURATION, re.DOTALL)[1])
    assert load_config(tmp_path / "example.toml").repos[0].recipe.build


def test_the_starter_list_is_a_configuration():
    assert len({repo.source for repo in load_config(ROOT / "tasks/starter.toml").repos}) >= 50


def test_every_reason_is_explained():
    assert set(MEANINGS) == set(Reason)
    assert [reason for reason in Reason if not any(f"`{reason}`" in text for text in PAGES.values())] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", PAGES[page]):
        headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(errors="ignore"), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in headings]
