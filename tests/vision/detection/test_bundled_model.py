import onnx
from onnx import numpy_helper

from edge_tracker.vision.detection.detector import BUNDLED_MODEL_PATH
from models.training.rounding_ties import compute_tie_margin, find_additions

MIN_TIE_MARGIN = 1e-4  # the float32 resolution at 255 is 1.5e-5


def test_bundled_model_has_no_addition_whose_rounding_depends_on_the_cpu():
    additions = find_additions(onnx.load(BUNDLED_MODEL_PATH))

    margins = [compute_tie_margin(sums / numpy_helper.to_array(scale)) for sums, scale in additions]

    assert min(margins) > MIN_TIE_MARGIN
