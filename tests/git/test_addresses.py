"""Addresses are only parsed and judged here. Nothing is contacted."""

import posixpath

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshbench.git.addresses import Address, Unavailable, resolve_relative
from freshbench.git.lfs import Pointer
from support.forge import pointer

PIECES = ["http://", "https://", "ssh://", "ext::", "a.test", "b.test", "[::1]", "80", *"@:/\\#?%- \n"]


@pytest.mark.parametrize(
    "text",
    [
        *("ext::sh -c id", "ext::id", "fd::3", "file:///srv/lib", "/srv/lib", "lib", "--upload-pack=id:x"),
        *("ssh://-oProxyCommand=id/x", "a.test:-x", "-u@a.test:x", "https://a.test\\@b.test/x", "https://a.test/x\ny"),
    ],
)
def test_only_plain_addresses_are_accepted(text):
    with pytest.raises(Unavailable):
        Address.parse(text)


@pytest.mark.parametrize("text", ["git@a.test:acme/lib", "ssh://git@A.test:22/acme/lib", "git://a.test/acme/lib"])
def test_an_address_has_a_form_on_the_web(text):
    assert Address.parse(text).on_the_web.text == "https://a.test/acme/lib"


@given(st.sampled_from(["http://", "https://", ""]), st.lists(st.sampled_from(PIECES), max_size=6))
def test_the_host_that_is_judged_is_the_host_that_a_client_reads(scheme, pieces):
    try:
        address = Address.parse(scheme + "".join(pieces) + "/x")
    except Unavailable:
        return
    assert httpx.URL(address.on_the_web.text).host == address.host


@given(st.sampled_from(["https://a.test/", "git@a.test:"]), st.lists(st.sampled_from(["./", "../"]), max_size=5))
def test_a_relative_address_stays_on_its_host(host, steps):
    url = "".join(steps) + "dep"
    if steps.count("../") > 2:
        with pytest.raises(Unavailable):
            resolve_relative(url, f"{host}acme/lib.git")
    else:
        assert resolve_relative(url, f"{host}acme/lib.git") == host + posixpath.normpath(f"acme/lib.git/{url}")


@given(st.binary(min_size=1), st.binary(min_size=1))
def test_a_pointer_is_read_and_other_content_is_not(content, more):
    text = pointer(content).encode()
    assert Pointer.parse(text).size == len(content)
    assert Pointer.parse(text + more) is Pointer.parse(more + text) is None
