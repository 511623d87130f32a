"""The routes of the Accuracy view."""

from __future__ import annotations

import heapq
from typing import Annotated

import msgspec
from msgspec.structs import replace

from edge_tracker.evaluation.verification.accuracy import Comparison, compare_tallies, list_tallies
from edge_tracker.evaluation.verification.statement import GEH_THRESHOLD
from edge_tracker.evaluation.verification.tally_import.importer import import_tally
from edge_tracker.evaluation.verification.tally_import.sheets import MAX_FILE_BYTES
from edge_tracker.evaluation.verification.targets import describe_classes
from edge_tracker.formats.verification import Verification
from edge_tracker.web.review.recording import ReviewedRecording
from edge_tracker.web.review.requests import create_json_handler
from edge_tracker.web.review.verification_store import VerificationStore
from edge_tracker.web.server import JsonObject, LoopbackServer

MAX_DIFFERENCE_COUNT = 10
MAX_FILE_NAME_LENGTH = 255
MAX_IMPORT_BODY_BYTES = 2 * MAX_FILE_BYTES  # the file is in base64


class ImportRequest(msgspec.Struct):
    file_name: Annotated[str, msgspec.Meta(max_length=MAX_FILE_NAME_LENGTH)]
    content: bytes


class AccuracyApi:
    def __init__(self, recording: ReviewedRecording, store: VerificationStore) -> None:
        self._recording = recording
        self._store = store

    def register_routes(self, server: LoopbackServer) -> None:
        def handle_import(request: ImportRequest) -> JsonObject:
            return self._describe_result(self.import_tally(request.file_name, request.content))

        server.add_json_route("api/get-accuracy", self.get_accuracy)
        server.add_json_route("api/remove-import", self.remove_import)
        import_handler = create_json_handler(ImportRequest, handle_import)
        server.add_json_route("api/import-tally", import_handler, max_body_bytes=MAX_IMPORT_BODY_BYTES)

    def get_accuracy(self, request: JsonObject) -> JsonObject:
        return self._describe_result(self._store.load_verification())

    def import_tally(self, file_name: str, content: bytes) -> Verification:
        """Replace any earlier import. The keyboard tally is kept."""
        tally = import_tally(file_name, content, self._recording.counted, self._recording.clock)
        return self._store.change_verification(lambda verification: replace(verification, imported_tally=tally))

    def remove_import(self, request: JsonObject) -> JsonObject:
        verification = self._store.change_verification(lambda verification: replace(verification, imported_tally=None))
        return self._describe_result(verification)

    def _describe_result(self, verification: Verification) -> JsonObject:
        counted = self._recording.counted
        comparisons = compare_tallies(list_tallies(verification, counted.catalog), counted)
        differences = heapq.nlargest(
            MAX_DIFFERENCE_COUNT, filter(_compute_absolute_difference, comparisons), key=_compute_absolute_difference
        )
        return {
            "accuracy": msgspec.to_builtins(verification.accuracy),
            "differences": [
                {
                    **self._recording.describe_interval(comparison.interval.start, comparison.interval.end),
                    "target": counted.catalog[comparison.target].index,
                    "classes": describe_classes(comparison.classes),
                    "manual_count": comparison.manual_count,
                    "automatic_count": comparison.automatic_count,
                }
                for comparison in differences
            ],
            "imported_file_name": verification.imported_tally.file_name if verification.imported_tally else None,
            "path": self._store.path.name,
            "geh_threshold": GEH_THRESHOLD,
        }


def _compute_absolute_difference(comparison: Comparison) -> int:
    return abs(comparison.automatic_count - comparison.manual_count)
