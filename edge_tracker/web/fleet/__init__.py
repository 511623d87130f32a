"""The read-only live page and the metrics of `edge-tracker collect --http`."""
