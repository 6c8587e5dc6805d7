"""mini-swe-agent as the `mini` extra installs it, with nothing of ours around it."""

import os
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement

import freshbench
from support.agents import model_server

QUERY = """
import sys
from minisweagent.models import get_model
model = get_model("openai/gpt-4.1", {"model_kwargs": {"api_base": sys.argv[1], "api_key": "k"}})
print(model.query([{"role": "user", "content": "Go."}])["extra"]["cost"])
"""


def test_the_stock_model_class_prices_a_call_with_the_litellm_that_the_extra_allows(tmp_path):
    project = tomllib.loads((Path(freshbench.__file__).parents[2] / "pyproject.toml").read_text())["project"]
    bounds = [bound for bound in map(Requirement, project["optional-dependencies"]["mini"]) if bound.name == "litellm"]
    assert not all("1.115.1" in bound.specifier for bound in bounds), "this release breaks mini-swe-agent"
    assert all(version("litellm") in bound.specifier for bound in bounds)
    env = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_SILENT_STARTUP": "1", "MSWEA_GLOBAL_CONFIG_DIR": tmp_path}
    with model_server(["ls"]) as (address, _):
        cost = subprocess.check_output([sys.executable, "-c", QUERY, address], env={**os.environ, **env})
    assert float(cost) > 0
