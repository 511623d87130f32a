"""The pipeline that a user would otherwise assemble. Writes MOT rows, and prints its CPU seconds without start-up.

OpenCV decodes, float YOLOX-Nano detects on one thread, and C-BIoU from Roboflow's `trackers` tracks at its defaults.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import supervision
import trackers

from benchmarks.data_paths import YOLOX_NANO_PATH
from benchmarks.mot_files import save_rows
from edge_tracker.datatypes.classes import CLASS_GROUPS
from edge_tracker.formats.mot_columns import COLUMN_COUNT

INPUT_SIDE_PIXELS = 416
PADDING_GRAY = 114
STRIDES_PIXELS = (8, 16, 32)
MIN_SCORE = 0.1
NMS_IOU = 0.5
COCO_CLASS_IDS = (0, 1, 3, 2, 5, 7)  # in the order of CLASS_NAMES
# A row of the output is the center's offset in its cell, the logarithm of the size, objectness, and the class scores.
OBJECTNESS_COLUMN = 4
CLASS_SCORE_COLUMNS = [OBJECTNESS_COLUMN + 1 + class_id for class_id in COCO_CLASS_IDS]
GRID_CELLS = np.array(
    [
        (x, y, stride)
        for stride in STRIDES_PIXELS
        for y in range(INPUT_SIDE_PIXELS // stride)
        for x in range(INPUT_SIDE_PIXELS // stride)
    ]
)
ROW_FORMAT = ["%.0f", "%.0f", "%.1f", "%.1f", "%.1f", "%.1f", "%.2f", "%.0f"]


def detect_objects(session, image):
    scale = INPUT_SIDE_PIXELS / max(image.shape[:2])
    resized = cv2.resize(image, None, fx=scale, fy=scale)
    padded = np.full((INPUT_SIDE_PIXELS, INPUT_SIDE_PIXELS, 3), PADDING_GRAY, np.uint8)
    padded[: resized.shape[0], : resized.shape[1]] = resized
    output = session.run(None, {"images": padded.transpose(2, 0, 1)[None].astype(np.float32)})[0][0]

    class_scores = output[:, [OBJECTNESS_COLUMN]] * output[:, CLASS_SCORE_COLUMNS]
    is_candidate = class_scores.max(axis=1) > MIN_SCORE
    candidates = output[is_candidate]
    cells = GRID_CELLS[is_candidate]
    class_ids = class_scores[is_candidate].argmax(axis=1)
    scores = class_scores[is_candidate].max(axis=1)
    sizes = np.exp(candidates[:, 2:4]) * cells[:, 2:] / scale
    top_left = (candidates[:, :2] + cells[:, :2]) * cells[:, 2:] / scale - sizes / 2

    xywh = np.hstack([top_left, sizes])
    groups = CLASS_GROUPS[class_ids]
    kept = np.array(cv2.dnn.NMSBoxesBatched(xywh.tolist(), scores.tolist(), groups.tolist(), MIN_SCORE, NMS_IOU), int)
    xyxy = np.hstack([top_left, top_left + sizes])
    return supervision.Detections(xyxy[kept], confidence=scores[kept], class_id=class_ids[kept])


def generate_rows(capture, session, tracker, frame_stride):
    """Yield MOT rows. Those of skipped frames are interpolated, as in `edge-tracker track`."""
    frame_number = 0
    previous_row_by_id = {}
    while capture.grab():
        frame_number += 1
        if (frame_number - 1) % frame_stride != 0:
            continue
        _, image = capture.retrieve()
        row_by_id = {}
        for xyxy, _, score, class_id, track_id, _ in tracker.update(detect_objects(session, image)):
            if track_id >= 0:  # tentative tracks have the id -1
                row_by_id[track_id] = (frame_number, track_id, *xyxy[:2], *(xyxy[2:] - xyxy[:2]), score, class_id)
        for track_id, row in row_by_id.items():
            if frame_stride > 1 and track_id in previous_row_by_id:
                yield from np.linspace(previous_row_by_id[track_id], row, frame_stride + 1)[1:]
            else:
                yield row
        previous_row_by_id = row_by_id


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video_path", type=Path)
    parser.add_argument("tracks_path", type=Path)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="detect only in frames 1, 1+N, ...")
    args = parser.parse_args()

    cv2.setNumThreads(0)
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(YOLOX_NANO_PATH, session_options)
    capture = cv2.VideoCapture(str(args.video_path))
    if not capture.isOpened():
        parser.error(f"cannot open {args.video_path}")
    tracker = trackers.CBIoUTracker(frame_rate=capture.get(cv2.CAP_PROP_FPS) / args.every)

    start_cpu_seconds = time.process_time()
    rows = list(generate_rows(capture, session, tracker, args.every))
    save_rows(args.tracks_path, np.reshape(rows, (-1, COLUMN_COUNT)), ROW_FORMAT)
    print(time.process_time() - start_cpu_seconds)


if __name__ == "__main__":
    main()
