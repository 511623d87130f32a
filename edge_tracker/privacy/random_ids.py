"""Ids are random, so that they link nothing across messages, cameras or runs."""

import os

ID_BYTES = 16


def generate_id() -> str:
    return os.urandom(ID_BYTES).hex()
