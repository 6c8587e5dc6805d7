"""Finds the address and the key of the service that runs `statement_model`."""

import os
import re
from dataclasses import dataclass
from typing import NamedTuple

import httpx

from freshbench.host.no_remote import NO_REMOTE, is_loopback, may_contact
from freshbench.host.token import Token
from freshbench.model.errors import InputError

KEY_VARIABLE = "FRESHBENCH_STATEMENT_KEY"
"""The only key that goes to `statement_url`, so that a vendor's key never reaches another server."""
_PATH = "/chat/completions"


class Vendor(NamedTuple):
    url: str
    key_variable: str
    models: str
    """A pattern for the start of the names that need no prefix."""


VENDORS = {
    "openai": Vendor("https://api.openai.com/v1", "OPENAI_API_KEY", r"gpt-(?!oss)|o\d"),
    "anthropic": Vendor("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-"),
    "gemini": Vendor("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "gemini-"),
}


@dataclass(frozen=True)
class Service:
    model: str
    url: httpx.URL
    key: Token

    @property
    def host(self) -> str:
        return self.url.netloc.decode()


def find_service(model: str, address: str | None) -> Service:
    if address:
        service = Service(model, _chat_url(address), _key(KEY_VARIABLE))
    else:
        vendor, model = _vendor_of(model)
        service = Service(model, _chat_url(vendor.url), _key(vendor.key_variable))
    if not may_contact(service.url.host):
        raise InputError(
            f"{NO_REMOTE} is set, so {service.host} cannot write statements.", "Unset it, or remove statement_model."
        )
    if not address and not service.key.secret:
        raise InputError(f"{model} needs a key for {service.host}.", f"Set {service.key.origin}.")
    if service.key.secret and service.url.scheme == "http" and not is_loopback(service.url.host):
        raise InputError(
            "statement_url starts with http://, which would send the key unencrypted.",
            f"Use https://, or unset {service.key.origin}.",
        )
    return service


def _vendor_of(model: str) -> tuple[Vendor, str]:
    """Also returns the vendor's own name for the model. It never guesses, because the service gets the answer."""
    prefix, _, rest = model.partition("/")
    if rest and prefix.lower() in VENDORS:
        return VENDORS[prefix.lower()], rest
    for vendor in VENDORS.values():
        if re.match(vendor.models, model):
            return vendor, model
    raise InputError(
        f"It is not known which service runs the statement_model {model!r:.100}.",
        f"Give its address in statement_url, or start the name with one of {', '.join(f'{key}/' for key in VENDORS)}.",
    )


def _chat_url(address: str) -> httpx.URL:
    """No message quotes the address, as it may hold a key."""
    try:
        url = httpx.URL(address.strip())
        is_valid = url.scheme in ("http", "https") and url.host.encode("idna") and 0 <= (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        is_valid = False
    if not is_valid:
        raise InputError("statement_url is not a web address.", 'Give one such as "http://localhost:8000/v1".')
    if url.userinfo or url.query or url.fragment:
        raise InputError(
            "statement_url holds a user name, a password, a query or a fragment.",
            f"Give the address alone, and put the key in {KEY_VARIABLE}.",
        )
    return url.copy_with(path=(url.path.rstrip("/").removesuffix(_PATH) or "/v1") + _PATH)


def _key(variable: str) -> Token:
    return Token.pasted(variable, os.environ.get(variable, ""), "Copy the key again.")
