"""Validates the JSON requests of the review page against the type that their handler declares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, TypeVar

import msgspec

from edge_tracker.errors import UserError
from edge_tracker.web.server import JsonHandler, JsonObject

MAX_REQUEST_SECONDS = 1e9

Index = Annotated[int, msgspec.Meta(ge=0)]
RequestSeconds = Annotated[float, msgspec.Meta(ge=0, le=MAX_REQUEST_SECONDS)]
Request = TypeVar("Request", bound=msgspec.Struct)


def create_json_handler(request_type: type[Request], handler: Callable[[Request], object]) -> JsonHandler:
    def handle_request(body: JsonObject) -> object:
        try:
            request = msgspec.convert(body, request_type)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise UserError(f"The request is invalid: {error}") from None
        return handler(request)

    return handle_request
