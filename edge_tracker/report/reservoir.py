"""Uniform sampling from a stream of unknown length."""

from __future__ import annotations

import random
from typing import Generic, TypeVar

Item = TypeVar("Item")


class ReservoirSample(Generic[Item]):
    """Keeps at most `capacity` items. The generator is seeded, so the same input gives the same report."""

    def __init__(self, capacity: int) -> None:
        self.items: list[Item] = []
        self._total_count = 0
        self._capacity = capacity
        self._random = random.Random(0)

    def add_item(self, item: Item) -> None:
        self._total_count += 1
        if len(self.items) < self._capacity:
            self.items.append(item)
            return
        index = self._random.randrange(self._total_count)
        if index < self._capacity:
            self.items[index] = item
