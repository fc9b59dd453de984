"""A pass puts one question to every shard, and adds up the answers."""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Concatenate, ParamSpec, Protocol, Self, TypeVar

from abstats.engine.layout import OpenShard


class Adds(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


class AddsInPlace(Protocol):
    def __iadd__(self, other: Self, /) -> Self: ...


P = ParamSpec("P")
Key = TypeVar("Key")
Value = TypeVar("Value", bound=Adds)
Answer = TypeVar("Answer", bound=AddsInPlace)  # so that no second copy of the total is held
Question = Callable[Concatenate[OpenShard, P], Answer]


class Sums(dict[Key, Value]):
    """Values that add key by key. Every shard answers with the same keys."""

    def __iadd__(self, other: Self) -> Self:
        for key, value in other.items():
            self[key] = self[key] + value
        return self


def add_up(answers: Iterable[Answer]) -> Answer:
    return reduce(operator.iadd, answers)
