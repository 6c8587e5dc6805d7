import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.evaluate.agents.handover import Handover
from freshbench.evaluate.agents.masking import Masks, secrets_in
from freshbench.evaluate.agents.usage import usage_in
from freshbench.model.errors import InputError


@given(st.text('abcXYZ0189/+"\\é-_', min_size=12, max_size=40), st.binary(max_size=5))
def test_a_secret_is_masked_in_the_forms_that_logs_give_it(secret, before):
    masks = Masks([secret])
    for form in (secret, json.dumps(secret)[1:-1], json.dumps(json.dumps(secret))[3:-3], quote(secret, safe="")):
        assert masks.text(f"<{form}>") == "<[secret]>"
    assert b"[secret]" in masks.data(base64.b64encode(before + secret.encode() + b"\n"))


def test_a_command_line_shows_its_secrets():
    command = "API_KEY=one MAX_TOKENS=9 go --auth-token two --key $KEY -H 'Bearer three' https://me:four@host.test"
    assert secrets_in(command) == ["one", "two", "three", "four"]


def test_the_workspace_cannot_be_passed_to_the_agent(tmp_path):
    (workspace := tmp_path / "project/.freshbench").mkdir(parents=True)
    with pytest.raises(InputError, match="holds answers"):
        Handover().add_files([workspace.parent], tmp_path / "files.tar", [workspace])


def test_an_error_does_not_repeat_a_key_that_was_given_for_a_name():
    with pytest.raises(InputError) as raised:
        Handover().add_variable("sk_live_0123456789", secret=True)
    assert "0123" not in str(raised.value)


@pytest.mark.parametrize(
    "log",
    [
        {"input_tokens": 30, "output_tokens": 4, "cost": 0.5},
        {"final_metrics": {"total_prompt_tokens": 30, "total_completion_tokens": 4, "total_cost_usd": 0.5}},
        {"info": {"model_stats": {"tokens_sent": 30, "tokens_received": 4, "instance_cost": 0.5}}},
        {
            "type": "result",
            "total_cost_usd": 0.5,
            "usage": {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 4},
        },
    ],
)
def test_usage_is_read_from_each_kind_of_log(tmp_path, log):
    (tmp_path / "log.json").write_text(json.dumps(log))
    assert dict(usage_in([tmp_path / "absent", tmp_path / "log.json"])) == {
        "input_tokens": 30,
        "output_tokens": 4,
        "cost": 0.5,
    }
