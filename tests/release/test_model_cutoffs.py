"""The names under which cloud providers offer the listed models."""

import pytest

from freshbench.release.model_cutoffs import known_models, look_up

KNOWN = known_models()


@pytest.mark.parametrize(
    ("given", "model"),
    [
        ("us.anthropic.claude-opus-5-5", "claude-opus-5-5"),
        ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("bedrock/converse/us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-4-7", "claude-opus-4-7"),
        ("anthropic.claude-haiku-4-5@20251001", "claude-haiku-4-5"),
        ("openai.gpt-oss-120b-1:0", "gpt-oss-120b"),
        ("us.openai.gpt-5.6-sol", "gpt-5.6-sol"),
        ("us.meta.llama3-3-70b-instruct-v1:0", "llama-3.3-70b-instruct"),
        ("vertex_ai/claude-sonnet-4-5@20250929", "claude-sonnet-4-5"),
        ("vertex_ai/claude-fable-5-1@default", "claude-fable-5-1"),
        ("vertex_ai/meta/llama-4-scout-17b-16e-instruct-maas", "llama-4-scout"),
    ],
)
def test_a_provider_s_name_finds_the_model(given, model):
    assert look_up(given, KNOWN) == KNOWN[model.replace(".", "-")]


@pytest.mark.parametrize(
    "given",
    [
        "vertex_ai/claude-sonnet-4-5@20261201",
        "anthropic.claude-sonnet-4-5-20250929-v2:0",
        "anthropic.claude-opus-5-1:0",
        "us.anthropic.claude-opus-5-9",
        "acme.claude-opus-5",
    ],
)
def test_another_snapshot_or_version_gets_no_cutoff(given):
    assert look_up(given, KNOWN) is None


def test_no_listed_model_is_taken_for_another_under_a_provider_s_name():
    for key, model in KNOWN.items():
        for form in ("us.anthropic.{}", "anthropic.{}-v1:0", "vertex_ai/{}@default"):
            assert look_up(form.format(key), KNOWN) == model
