import base64
import json
import re
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.evaluate.agent_inputs import AgentInputs
from freshbench.evaluate.secret_masks import SecretMasks, secrets_in, secrets_of_file
from freshbench.evaluate.token_usage import usage_in
from freshbench.model.errors import InputError


@given(st.text('abcXYZ0189/+"\\é-_', min_size=12, max_size=40), st.binary(max_size=5))
def test_a_secret_is_masked_in_the_forms_that_logs_give_it(secret, before):
    masks = SecretMasks([secret])
    for form in (secret, json.dumps(secret)[1:-1], json.dumps(json.dumps(secret))[3:-3], quote(secret, safe="")):
        assert masks.text(f"<{form}>") == "<[secret]>"
    assert b"[secret]" in masks.data(base64.b64encode(before + secret.encode() + b"\n"))


def test_a_command_line_shows_its_secrets():
    command = "API_KEY=one MAX_TOKENS=9 go --auth-token two --key $KEY -H 'Bearer three' https://me:four@host.test"
    assert set(secrets_in(command)) == {"one", "two", "three", "four"}
    assert secrets_in("go --token-limit 100000 PASS_AT_K=100000 --key-file key.json") == []


@pytest.mark.parametrize(
    "command",
    [
        *("curl -H 'x-api-key: K'", "curl -H 'Authorization: token K'", """go '{"api_key":"K"}'""", "go --secretKey K"),
        *("API_KEYS=other,K go", "git clone https://K@host.test", "go --api-key \\\n\tK", "go api_key=K,t=1"),
        "go $(login --token K)",
    ],
)
def test_a_key_is_found_however_the_command_gives_it(command):
    key = "sk-0123456789abcdef"
    assert key in secrets_in(re.sub(r"\bK\b", key, command))


@pytest.mark.parametrize("text", ["K", "# mine\nK\n", "machine h login me password K", "h:1:db:me:K", "TOKEN='K'"])
@pytest.mark.parametrize("key", ["c2VjcmV0a2V5MTIzNA==", "p@ss:w0rd!x9z"])
def test_the_key_in_a_file_is_masked(text, key):
    assert SecretMasks(secrets_of_file(re.sub(r"\bK\b", key, text))).text(f"machine {key}") == "machine [secret]"


def test_a_key_is_found_at_the_end_of_a_long_list():
    assert secrets_in("a=1," * 20_000 + "token=0123456789") == ["0123456789"]


def test_a_long_key_is_masked_in_lines_of_base64():
    key = bytes(range(256)).hex()[:110]
    assert len(SecretMasks([key]).data(base64.encodebytes(key.encode())).replace(b"[secret]", b"")) < 50


def test_the_workspace_cannot_be_passed_to_the_agent(tmp_path):
    (workspace := tmp_path / "project/.freshbench").mkdir(parents=True)
    with pytest.raises(InputError, match="holds answers"):
        AgentInputs().add_files([workspace.parent], tmp_path / "files.tar", [workspace])


def test_an_error_does_not_repeat_a_key_that_was_given_for_a_name():
    with pytest.raises(InputError) as raised:
        AgentInputs().add_variable("sk_live_0123456789", secret=True)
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
    assert dict(usage_in([tmp_path / "absent"], [tmp_path / "log.json"])) == {
        "input_tokens": 30,
        "output_tokens": 4,
        "cost": 0.5,
    }


def test_secrets_without_end_are_refused():
    with pytest.raises(InputError, match="over 1,000,000"):
        secrets_in("key=" * 25_000)
