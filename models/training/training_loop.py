"""Trains one or more networks on shared batches. On a GPU, the whole step runs as one CUDA graph."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from pathlib import Path

import torch

from .augmentation.batches import BatchGenerator
from .device import DEVICE, IS_GPU
from .learner import Learner
from .weights import save_atomically, save_network

WARM_UP_STEP_COUNT = 200 if IS_GPU else 60
STEPS_PER_ITERATION = 10 if IS_GPU else 1  # between synchronizations with the host
CAPTURE_WARM_UP_STEP_COUNT = 3
CHECKPOINT_INTERVAL_SECONDS = 60.0
CHECKPOINT_NAME = "checkpoint.pt"


def capture_cuda_graph(run_step: Callable[[], None]) -> Callable[[], None]:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(CAPTURE_WARM_UP_STEP_COUNT):
            run_step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        run_step()
    return graph.replay


class TrainingRun:
    """Writes each learner's averaged weights to NAME.pt in `output_directory`, and resumes from its checkpoint."""

    def __init__(self, generator: BatchGenerator, learners: Mapping[str, Learner], output_directory: Path) -> None:
        self._generator = generator
        self._learners = learners
        self._output_directory = output_directory
        self._batch_size = max(learner.batch_size for learner in learners.values())
        self._rate_fraction = torch.tensor(0.0, device=DEVICE)
        self._step_count = 0
        self._seconds = 0.0
        if (output_directory / CHECKPOINT_NAME).exists():
            self._step_count, self._seconds, states = torch.load(output_directory / CHECKPOINT_NAME, DEVICE)
            for name, learner in learners.items():
                learner.restore_state(states[name])
        torch.manual_seed(self._step_count)
        torch.backends.cudnn.benchmark = True
        self._run_step = capture_cuda_graph(self._take_step) if IS_GPU else self._take_step

    def train_networks(self, *, max_sample_count: float, max_seconds: float) -> None:
        """Train until the first of the two limits, at which the learning rates have decayed linearly to zero."""
        start_time = time.monotonic() - self._seconds
        next_checkpoint_seconds = self._seconds + CHECKPOINT_INTERVAL_SECONDS
        while True:
            progress = max(self._step_count * self._batch_size / max_sample_count, self._seconds / max_seconds)
            if progress >= 1:
                break
            warm_up_fraction = (self._step_count + STEPS_PER_ITERATION) / WARM_UP_STEP_COUNT
            self._rate_fraction.fill_(min(warm_up_fraction, 1 - progress))
            for _ in range(STEPS_PER_ITERATION):
                self._run_step()
            if IS_GPU:
                torch.cuda.synchronize()
            self._step_count += STEPS_PER_ITERATION
            self._seconds = time.monotonic() - start_time
            if self._seconds >= next_checkpoint_seconds:
                next_checkpoint_seconds += CHECKPOINT_INTERVAL_SECONDS
                self._save_checkpoint()
        self._save_checkpoint()

    def _take_step(self) -> None:
        batch = self._generator.generate_batch(self._batch_size)
        for learner in self._learners.values():
            learner.train_on_batch(batch, self._rate_fraction)

    def _save_checkpoint(self) -> None:
        self._output_directory.mkdir(parents=True, exist_ok=True)
        states = {name: learner.export_state() for name, learner in self._learners.items()}
        save_atomically((self._step_count, self._seconds, states), self._output_directory / CHECKPOINT_NAME)
        for name, learner in self._learners.items():
            save_network(learner.average_network, self._output_directory / f"{name}.pt")
            class_loss, box_loss = learner.recent_losses.tolist()
            print(
                f"{name}: {self._step_count * learner.batch_size} samples in {self._seconds:.0f} s, "
                f"class loss {class_loss:.3f}, box loss {box_loss:.3f}",
                flush=True,
            )
