"""The tracker's output: finalized track positions, stored by column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

_ROW_FIELDS = ("ids", "times", "xyxy", "scores", "classes")


@dataclass(frozen=True)
class Tracks:
    """A batch of n newly finalized rows: one per track and observation, sorted by id and then by time.

    Attributes:
        finalized_until: All observations up to this time, in seconds, are finalized.
        observation_times: (k,) the times of the observations in this batch, including those without rows.
        ids: (n,) track ids.
        times: (n,) observation times in seconds.
        xyxy: (n, 4) box corners in pixels.
        scores: (n,) confidence scores in [0, 1].
        classes: (n,) class ids.
        ended: The ids of the tracks that will not appear in a later batch.
    """

    finalized_until: float
    observation_times: np.ndarray = field(default_factory=lambda: np.empty(0))
    ids: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    times: np.ndarray = field(default_factory=lambda: np.empty(0))
    xyxy: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    classes: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    ended: tuple[int, ...] = ()

    def select_rows(self, index: np.ndarray) -> Tracks:
        """Return the batch with only the rows in `index`, a boolean mask or an index array."""
        columns = {name: getattr(self, name)[index] for name in _ROW_FIELDS}
        return Tracks(self.finalized_until, self.observation_times, **columns, ended=self.ended)

    @staticmethod
    def concatenate_batches(batches: Sequence[Tracks], finalized_until: float) -> Tracks:
        """Merge consecutive `batches` into one, whose `observation_times` is empty."""
        if not batches:
            return Tracks(finalized_until)
        columns = {name: np.concatenate([getattr(batch, name) for batch in batches]) for name in _ROW_FIELDS}
        ended_ids = tuple(track_id for batch in batches for track_id in batch.ended)
        merged = Tracks(finalized_until, **columns, ended=ended_ids)
        return merged.select_rows(merged.ids.argsort(kind="stable"))
