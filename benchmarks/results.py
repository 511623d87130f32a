"""Compares counts and prints benchmark results."""


def print_results(results):
    """Print one `name: value` line for each item of the dict `results`."""
    for name, value in results.items():
        text = f"{value:.4g}" if isinstance(value, float) else value
        print(f"{name}: {text}", flush=True)


def sum_absolute_errors(counts, true_counts):
    """Return the sum over all keys of the absolute difference between two Counters."""
    return sum(abs(counts[key] - true_counts[key]) for key in counts.keys() | true_counts.keys())
