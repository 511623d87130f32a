import itertools

import numpy as np
import pytest

from edge_tracker.tracking.graph import NO_PATH, TrackletGraph
from edge_tracker.tracking.solvers import SOLVERS


def make_graph(start_times, links, endpoint_costs, rewards):
    """`links` has rows of (source, target, cost). `endpoint_costs` are both the entry and the exit costs."""
    sources, targets, link_costs = np.reshape(links, (-1, 3)).T
    sources = sources.astype(int)
    targets = targets.astype(int)
    start_times = np.array(start_times, float)
    gap_seconds = start_times[targets] - start_times[sources]
    return TrackletGraph(
        endpoint_costs, endpoint_costs, rewards, start_times, sources, targets, link_costs, gap_seconds
    )


def compute_total_cost(graph, links):
    """Return the cost of the paths along `links`, without the false tracks."""
    links = np.array(links, int)
    is_kept = graph.find_path_roots(links) != NO_PATH
    kept_links = links[is_kept[graph.link_sources[links]]]
    node_costs = graph.entry_costs + graph.exit_costs - graph.rewards
    link_costs = graph.link_costs - graph.exit_costs[graph.link_sources] - graph.entry_costs[graph.link_targets]
    return node_costs[is_kept].sum() + link_costs[kept_links].sum()


def are_links_disjoint(graph, links):
    links = list(links)
    return len(set(graph.link_sources[links])) == len(set(graph.link_targets[links])) == len(links)


@pytest.mark.parametrize("solver_name", SOLVERS)
def test_solver_links_two_objects_over_three_frames(solver_name):
    """The objects are the nodes 0, 1, 2 and 3, 4, 5. The cheap link from 1 to 5 would break both paths."""
    links = [(0, 1, 0.1), (1, 2, 0.1), (3, 4, 0.1), (4, 5, 0.1), (0, 4, 5), (3, 1, 5), (1, 5, 0.1)]
    graph = make_graph([0, 1, 2, 0, 1, 2], links, endpoint_costs=np.full(6, 10.0), rewards=np.full(6, 30.0))
    selected_links = SOLVERS[solver_name](graph)
    assert graph.find_path_roots(selected_links).tolist() == [0, 0, 0, 3, 3, 3]
    assert graph.link_costs[selected_links].sum() == pytest.approx(0.4)


@pytest.mark.parametrize("solver_name", ["flow", "mht"])
def test_exact_solver_matches_brute_force(solver_name):
    rng = np.random.default_rng(0)
    node_count = 7
    max_link_count = 8
    for _ in range(40):
        start_times = rng.integers(0, 4, node_count)
        pairs = rng.permutation(np.argwhere(start_times[:, None] < start_times))[:max_link_count]
        links = np.column_stack([pairs, rng.uniform(-1, 4, len(pairs))])
        graph = make_graph(start_times, links, rng.uniform(0, 3, node_count), rng.normal(3, 3, node_count))
        subsets = (subset for size in range(node_count) for subset in itertools.combinations(range(len(links)), size))
        min_cost = min(compute_total_cost(graph, subset) for subset in subsets if are_links_disjoint(graph, subset))

        selected_links = SOLVERS[solver_name](graph)
        assert are_links_disjoint(graph, selected_links)
        assert compute_total_cost(graph, selected_links) == pytest.approx(min_cost)
