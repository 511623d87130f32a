"""Three ways to choose the links of a tracklet graph. Each returns the indices of the selected links."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from edge_tracker.tracking.assignment import solve_assignment
from edge_tracker.tracking.graph import TrackletGraph
from edge_tracker.tracking.mht import solve_mht

HIERARCHICAL_MAX_GAPS_SECONDS = (0.5, 1.5, np.inf)

Solver = Callable[[TrackletGraph], np.ndarray]


def solve_hierarchical(graph: TrackletGraph) -> np.ndarray:
    """Hungarian assignment over increasing gaps: short links are fixed before longer ones compete."""
    sources = graph.link_sources
    targets = graph.link_targets
    gains = graph.compute_link_gains() + np.minimum(graph.rewards[targets], 0)
    is_selected = np.zeros(len(gains), bool)
    for max_gap_seconds in HIERARCHICAL_MAX_GAPS_SECONDS:
        is_blocked = np.isin(sources, sources[is_selected]) | np.isin(targets, targets[is_selected])
        candidates = ((gains > 0) & (graph.link_gap_seconds <= max_gap_seconds) & ~is_blocked).nonzero()[0]
        is_selected[candidates] = solve_assignment(sources[candidates], targets[candidates], gains[candidates])
    return is_selected.nonzero()[0]


def solve_min_cost_flow(graph: TrackletGraph) -> np.ndarray:
    """Min-cost flow (Zhang, Li and Nevatia, 2008), solved exactly as the equivalent assignment problem.

    Each node's outflow is matched to another node's inflow (a link), to its own (the node is discarded), or to none.
    """
    nodes = graph.list_linked_nodes()
    # The candidate pairs are the links, followed by one self-loop per node.
    sources = np.concatenate([graph.link_sources, nodes])
    targets = np.concatenate([graph.link_targets, nodes])
    gains = np.concatenate([graph.compute_link_gains(), graph.compute_single_node_costs()[nodes]])
    candidates = (gains > 0).nonzero()[0]
    selected = candidates[solve_assignment(sources[candidates], targets[candidates], gains[candidates])]
    return selected[selected < len(graph.link_costs)]


SOLVERS: dict[str, Solver] = {"hierarchical": solve_hierarchical, "flow": solve_min_cost_flow, "mht": solve_mht}
