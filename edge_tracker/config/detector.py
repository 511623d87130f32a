"""The `detector` section: the model and its execution provider."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from edge_tracker.config.fields import ConfigModel
from edge_tracker.datatypes.classes import ClassName

OutputFormatName = Literal["yolox", "yolov5", "yolov8", "yolov10", "detr", "rf-detr", "rt-detr"]
MappedClassName = Literal[ClassName, "ignore"]
InputDimension = Annotated[int, Field(ge=32, le=4096)]  # pixels

BUNDLED_MODEL_NAMES = ("small",)  # the first is the default


class DetectorConfig(ConfigModel):
    model: Path | None = None  # a file, or a bundled model's name
    provider: Literal["auto", "tensorrt", "cuda", "cpu"] = "auto"
    threads: int = Field(1, ge=1, le=64)

    # The remaining keys supply what cannot be read from the model file.
    layout: OutputFormatName | None = None
    classes: dict[str, MappedClassName] = Field({}, max_length=2000)  # keyed by the model's label or class index
    size: tuple[InputDimension, InputDimension] | None = None
    threshold: float | None = Field(None, ge=0.15, le=0.85)
