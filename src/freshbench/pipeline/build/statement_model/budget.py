"""The limit on what one build spends on its model, which all threads share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from freshbench.model.config import Config
from freshbench.model.errors import InfrastructureError, InputError

DEFAULT_TOKEN_LIMIT = 1_000_000


class Tokens(NamedTuple):
    input: int = 0
    output: int = 0

    def plus(self, other: "Tokens") -> "Tokens":
        return Tokens(self.input + other.input, self.output + other.output)


@dataclass
class Reservation:
    used: Tokens
    """All that was reserved, until the holder knows better."""


class Budget:
    """A request starts only if the most that it can use still fits, beside the requests that are under way."""

    def __init__(self, config: Config) -> None:
        self._prices = config.statement_prices
        self._dollar_limit = config.statement_cost_limit
        self._token_limit = config.statement_token_limit
        if self._dollar_limit is None and self._token_limit is None:
            self._token_limit = DEFAULT_TOKEN_LIMIT
        if self._dollar_limit is not None and not any(self._prices or ()):
            raise InputError(
                "statement_cost_limit cannot be kept without the model's prices.",
                "Give the dollars for a million input and output tokens, as in statement_prices = [3, 15], or set"
                " statement_token_limit in its place.",
            )
        self.spent = Tokens()
        self._reserved: list[Tokens] = []
        self._changed = threading.Condition()

    @property
    def limit_in_words(self) -> str:
        dollars = [] if self._dollar_limit is None else [f"${self._dollar_limit:g}"]
        tokens = [] if self._token_limit is None else [f"{self._token_limit:,} tokens"]
        return " and ".join(dollars + tokens)

    def in_words(self, tokens: Tokens) -> str:
        return f"{sum(tokens):,} tokens" + (f" (${self._dollars(tokens):.4f})" if self._prices else "")

    @contextmanager
    def reserving(self, most: Tokens) -> Iterator[Reservation]:
        with self._changed:
            # Requests under way mostly use less than they reserved, so only their end tells whether this one fits.
            self._changed.wait_for(lambda: not self._reserved or not self._passed_limit(most))
            setting = self._passed_limit(most)
            if setting:
                raise InfrastructureError(
                    f"The build's {setting} is reached: it has used {self.in_words(self.spent)}, and this statement"
                    f" could take {self.in_words(most)}.",
                    "Build again to go on with a new allowance, or raise the limit. Finished statements cost nothing.",
                )
            self._reserved.append(most)
        reservation = Reservation(most)
        try:
            yield reservation
        finally:
            with self._changed:
                self._reserved.remove(most)
                self.spent = self.spent.plus(reservation.used)
                self._changed.notify_all()

    def _passed_limit(self, more: Tokens) -> str | None:
        """The setting that rules out so many more tokens."""
        total = Tokens(*map(sum, zip(self.spent, more, *self._reserved, strict=True)))
        if self._dollar_limit is not None and self._dollars(total) > self._dollar_limit:
            return "statement_cost_limit"
        return "statement_token_limit" if self._token_limit is not None and sum(total) > self._token_limit else None

    def _dollars(self, tokens: Tokens) -> float:
        for_input, for_output = self._prices or (0, 0)
        return (tokens.input * for_input + tokens.output * for_output) / 1_000_000
