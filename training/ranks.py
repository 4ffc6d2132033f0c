"""This process's place among those that share a fit."""

from typing import TypeVar

Value = TypeVar("Value")


class Ranks:
    own, count = 0, 1

    def share(self, value: Value) -> Value:
        return value

    def gather(self, value: Value) -> list[Value]:
        return [value]


ALONE = Ranks()
