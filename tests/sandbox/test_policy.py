"""Network policies as values: what is accepted, what is stored, and what squid's log comes to."""

import pytest
from pydantic import ValidationError

from freshbench.model.errors import InputError
from freshbench.model.network import Destination, NetworkPolicy
from freshbench.model.snapshot import Isolation
from freshbench.sandbox.docker.network_allowlist import KINDS_KEPT, OTHERS, AccessLog

STORED = {
    "runtime": "docker",
    "network": "none",
    "uid": 1000,
    "memory_mb": 512,
    "processes": 64,
    "output_mb": 1,
    "seconds": 60,
}


def test_a_policy_has_one_spelling():
    policy = NetworkPolicy.parse(" AllowList", ["b.test:8000", " API.example.test. ", "10.1.2.3:80", "b.test:8000"])
    assert str(policy) == "allowlist (10.1.2.3:80, api.example.test, b.test:8000)"
    assert [entry.ports for entry in policy.allow] == [(80,), (80, 443), (8000,)]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("https://a.test/v1", "URL"),
        ("10.0.0.0/8", "range"),
        ("*.a.test", "patterns"),
        (".a.test", "patterns"),
        ("bücher.test", "ASCII"),
        ("[fd00::1]:80", "IPv6"),
        *((text, "not a host's name") for text in ("", ":80", "a.test,b.test", "-n", "a.test\nacl", "me@a.test")),
        *((f"a.test:{port}", "1 to 65535") for port in ("", "0", "65536", "-1", "https", "80 81")),
        *((text, "usual form") for text in ("2130706433", "0x7f.1", "10.1", "010.1.2.3")),
        *((text, "proxy itself") for text in ("localhost:8000", "127.0.0.1", "0.0.0.0")),
        ("169.254.0.1", "link-local"),
    ],
)
def test_a_bad_host_is_explained(text, why):
    with pytest.raises(InputError, match=why):
        Destination.parse(text)


@pytest.mark.parametrize(
    ("mode", "allow"), [("off", []), ("allowlist", []), ("none", ["a.test"]), ("open", ["a.test"])]
)
def test_a_policy_is_never_guessed(mode, allow):
    with pytest.raises(InputError):
        NetworkPolicy.parse(mode, allow)
    with pytest.raises(ValidationError):
        NetworkPolicy(mode=mode, allow=[{"host": host} for host in allow])


@pytest.mark.parametrize("fields", [{"internet": False}, {"mode": "allowlist", "allow": [{"host": "a.test\nacl"}]}])
def test_a_policy_from_a_file_is_checked_too(fields):
    with pytest.raises(ValidationError):
        NetworkPolicy.model_validate(fields)


def test_a_record_without_a_network_keeps_its_keys_and_so_its_digest():
    assert Isolation.model_validate(STORED).model_dump(mode="json") == STORED


@pytest.mark.parametrize(("network", "allowed"), [("open", []), ("allowlist", ["a.test:443"])])
def test_other_policies_are_recorded(network, allowed):
    isolation = Isolation.model_validate(STORED | {"network": network, "allowed": allowed})
    marks = {"network": network, "allowed": allowed, "retrieval_assisted": network == "open"}
    assert isolation.model_dump(mode="json") == STORED | marks
    assert Isolation.model_validate_json(isolation.model_dump_json()) == isolation


def test_a_flood_of_refusals_displaces_no_earlier_one():
    log = AccessLog()
    log.take(b"TCP_TUNNEL CONNECT listed.test 443\nTCP_DENIED CONNECT fir")
    log.take(b"st.test 443\n")
    log.take(b"".join(b"TCP_DENIED GET %d.test 80\n" % number for number in range(KINDS_KEPT + 9)))
    log.take(b"TCP_DENIED_ABORTED CONNECT first.test 443\n")
    first, *_, last = log.refusals()
    assert (str(first), last.host, last.count) == ("CONNECT first.test:443, 2 times", OTHERS, 10)
