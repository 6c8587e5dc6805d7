"""Reads the statement and the count of tokens from a chat completion."""

import json
import re
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from freshbench.model.errors import InfrastructureError
from freshbench.model.review_decision import plain_statement
from freshbench.pipeline.build.statement_model.budget import Tokens

_TRY_AGAIN = "Build again, choose another statement_model, or write this statement with `freshbench review`."
_Count = Annotated[int, Field(ge=0, le=10**12)]


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: Annotated[list[_Choice], Field(min_length=1)]


class _Usage(BaseModel):
    prompt_tokens: Annotated[_Count, Field(gt=0)]
    completion_tokens: _Count
    total_tokens: _Count = 0


class _Counted(BaseModel):
    usage: _Usage


def tokens_in(body: bytes) -> Tokens | None:
    try:
        usage = _Counted.model_validate_json(body).usage
    except ValidationError:
        return None
    # Some services count the model's reasoning only in the total.
    return Tokens(usage.prompt_tokens, max(usage.completion_tokens, usage.total_tokens - usage.prompt_tokens))


def complaint_in(body: bytes) -> str:
    """The service's own words about a failure."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return "a web page" if body.lstrip().startswith(b"<") else body.decode(errors="replace")
    found = found[0] if isinstance(found, list) and found else found
    for key in ("error", "detail", "message"):
        found = found.get(key, found) if isinstance(found, dict) else found
    return found if isinstance(found, str) else ""


def statement_in(body: bytes) -> str | None:
    """None if the body is not a chat completion."""
    try:
        choice = _Completion.model_validate_json(body).choices[0]
    except ValidationError:
        return None
    if choice.finish_reason == "length":
        raise InfrastructureError(
            "The statement_model's answer was cut off.", "Raise statement_answer_tokens, or the server's context size."
        )
    if choice.finish_reason in ("content_filter", "error"):
        raise InfrastructureError(f"The statement_model's answer ended early ({choice.finish_reason}).", _TRY_AGAIN)
    content = choice.message.content or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content if part.type == "text")
    try:
        text = plain_statement(_unwrapped(text.strip()))
    except ValueError as error:
        raise InfrastructureError(f"The statement_model's answer cannot be used: {error}.", _TRY_AGAIN) from None
    if not text:
        raise InfrastructureError("The statement_model's answer is empty.", _TRY_AGAIN)
    return text


def _unwrapped(text: str) -> str:
    """Without a fence around it, and without the reasoning that some servers put first, which discusses the fix."""
    if text.startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    fenced = re.fullmatch(r"(`{3,9})(?:markdown|md)\r?\n(.*)\n\1", text, re.DOTALL)
    return fenced[2] if fenced else text
