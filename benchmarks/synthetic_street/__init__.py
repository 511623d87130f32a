"""A rendered intersection with known counts. Its footage shows no real person or place, so it may be published."""
