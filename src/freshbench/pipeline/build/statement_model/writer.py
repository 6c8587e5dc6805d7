"""Asks `statement_model` for a statement, repeats a request that may work later, and pays for each from the budget."""

from datetime import UTC, datetime

from freshbench.host.interruption import INTERRUPTED, stop_if_interrupted
from freshbench.host.retry_after import asked_wait
from freshbench.model.config import Config
from freshbench.model.errors import InfrastructureError, InputError
from freshbench.pipeline.build.statement_model.budget import Budget, Tokens
from freshbench.pipeline.build.statement_model.exchange import NotSent, Reply, post
from freshbench.pipeline.build.statement_model.prompt import Messages
from freshbench.pipeline.build.statement_model.reply import complaint_in, statement_in, tokens_in
from freshbench.pipeline.build.statement_model.service import Service, find_service

RETRY_SECONDS = (1, 4, 16)
LONGEST_WAIT = 60
_TEMPLATE_TOKENS = 200
"""An allowance for what a service puts around the messages."""
_GATEWAY_TIMEOUTS = (504, 524)
"""The model behind the gateway may have finished, and be charged for."""


def model_writer(config: Config) -> "ModelWriter | None":
    """The writer that the settings ask for, if any. Wrong settings are refused, and nothing is sent yet."""
    model = (config.statement_model or "").strip()
    if model and config.statement_command:
        raise InputError("Both statement_command and statement_model are set.", "Keep one of them.")
    if config.statement_url and not model:
        raise InputError("statement_url is set, but no model is named.", "Set statement_model too.")
    return ModelWriter(find_service(model, config.statement_url), config) if model else None


class ModelWriter:
    """One for each build. Its threads share it."""

    def __init__(self, service: Service, config: Config) -> None:
        self.service = service
        self.budget = Budget(config)
        self._seconds = config.statement_seconds
        self._answer_tokens = config.statement_answer_tokens
        self._length_parameter = "max_tokens"

    @property
    def notice(self) -> str:
        return (
            f"{self.service.model} writes the problem statements, so each task's fix and hidden tests are sent to"
            f" {self.service.host}, which may keep them or train on them."
            f" The limit for this build is {self.budget.limit_in_words}."
        )

    @property
    def summary(self) -> str:
        return f"This build used {self.budget.in_words(self.budget.spent)} of {self.service.model}."

    def write(self, messages: Messages) -> str:
        reply = self._ask_with_retries(messages)
        text = statement_in(reply.body) if reply.status == 200 else None
        if text is None:
            raise self._failure(reply)
        return self.service.key.hide(text)

    def _ask_with_retries(self, messages: Messages) -> Reply:
        for pause in RETRY_SECONDS:
            reply = self._ask(messages)
            seconds = max(pause, asked_wait(reply.headers, datetime.now(UTC)) or 0)
            if not _is_temporary(reply.status) or seconds > LONGEST_WAIT:
                return reply
            INTERRUPTED.wait(seconds)
        return self._ask(messages)

    def _ask(self, messages: Messages) -> Reply:
        """OpenAI's newer models refuse `max_tokens`. Other servers ignore its new name, so that is tried second."""
        reply = self._send(messages, self._length_parameter)
        if reply.status == 400 and "max_completion_tokens" in complaint_in(reply.body):
            self._length_parameter = "max_completion_tokens"
            return self._send(messages, self._length_parameter)
        return reply

    def _send(self, messages: Messages, length_parameter: str) -> Reply:
        request = {"model": self.service.model, "messages": messages, length_parameter: self._answer_tokens}
        # No token is shorter than a byte.
        size = sum(len(message["content"].encode()) for message in messages)
        with self.budget.reserving(Tokens(size + _TEMPLATE_TOKENS, self._answer_tokens)) as reservation:
            stop_if_interrupted()
            try:
                reply = post(self.service, request, self._seconds)
            except NotSent:
                reservation.used = Tokens()
                raise
            may_be_charged = reply.status in (200, *_GATEWAY_TIMEOUTS)
            reservation.used = tokens_in(reply.body) or (reservation.used if may_be_charged else Tokens())
            return reply

    def _failure(self, reply: Reply) -> InfrastructureError:
        status, key = reply.status, self.service.key
        if status in (401, 403):
            remedy = f"Set {key.origin} to a key that may use {self.service.model}, and build again."
        elif status in (402, 429):
            remedy = "Check the account's credit and rate limit, and build again, perhaps with fewer --jobs."
        elif _is_temporary(status):
            remedy = "Build again later."
        elif status in (400, 413, 422):
            remedy = "Check statement_model, and that the task and statement_answer_tokens fit into its context."
        else:
            remedy = "Check statement_model, and that statement_url is an OpenAI-compatible API, often ending in /v1."
        what = "sent a reply that is not a chat completion" if status == 200 else f"answered with status {status}"
        words = key.quote(complaint_in(reply.body))
        return InfrastructureError(f"{self.service.host} {what}{f' ({words})' if words else ''}.", remedy)


def _is_temporary(status: int) -> bool:
    return status in (408, 429) or status >= 500
