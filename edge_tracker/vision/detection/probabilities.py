"""Conversions from logits to probabilities. They avoid the start-up cost of importing scipy.special."""

from __future__ import annotations

import numpy as np


def apply_sigmoid(logits: np.ndarray) -> np.ndarray:
    """Return the logistic function of `logits`, in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


def apply_softmax(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of each row of the (n, class_count) `logits`."""
    return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
