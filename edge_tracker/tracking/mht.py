"""Multiple hypothesis tracking (Kim et al., 2015) on a tracklet graph.

A tree of track hypotheses grows from every node, scan by scan. A scan is the set of nodes with the same start time.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edge_tracker.tracking.graph import TrackletGraph

PRUNING_DEPTH_SCANS = 4  # the N of N-scan pruning
MAX_HYPOTHESES_PER_NODE = 20
MAX_BRANCH_AND_BOUND_NODES = 200


@dataclass(frozen=True)
class _Hypothesis:
    """One path through the graph."""

    nodes: tuple[int, ...]
    links: tuple[int, ...]
    cost: float  # without the exit cost

    def iterate_predecessors(self) -> Iterator[tuple[int, int | None]]:
        """Yield each node with the node before it, which is None for the first."""
        return zip(self.nodes, (None, *self.nodes[:-1]), strict=True)


_HypothesesByLastNode = dict[int, list[_Hypothesis]]


def solve_mht(graph: TrackletGraph) -> np.ndarray:
    """Return the indices of the links of the best global hypothesis."""
    nodes = graph.list_linked_nodes()
    incoming_links: dict[int, list[int]] = {node: [] for node in nodes.tolist()}
    for link, target in enumerate(graph.link_targets.tolist()):
        incoming_links[target].append(link)
    start_times = graph.start_times[nodes]
    scans = [nodes[start_times == time].tolist() for time in np.unique(start_times)]

    hypotheses: _HypothesesByLastNode = {}
    for scan_count, scan in enumerate(scans, start=1):
        for node in scan:
            hypotheses[node] = _extend_hypotheses(graph, hypotheses, node, incoming_links[node])
        if scan_count % PRUNING_DEPTH_SCANS == 0 and scan_count > PRUNING_DEPTH_SCANS:
            old_nodes = {node for old_scan in scans[: scan_count - PRUNING_DEPTH_SCANS] for node in old_scan}
            _prune_hypotheses(graph, hypotheses, old_nodes)
    best_hypotheses = _select_global_hypothesis(graph, hypotheses)
    return np.array([link for hypothesis in best_hypotheses for link in hypothesis.links], int)


def _extend_hypotheses(
    graph: TrackletGraph, hypotheses: _HypothesesByLastNode, node: int, incoming_links: list[int]
) -> list[_Hypothesis]:
    """Return the hypotheses that end at `node`: a new track, and the best continuations of earlier hypotheses."""
    reward = graph.rewards[node]
    continuations = [
        _Hypothesis((*parent.nodes, node), (*parent.links, link), parent.cost + graph.link_costs[link] - reward)
        for link in incoming_links
        for parent in hypotheses[graph.link_sources[link]]
    ]
    continuations.sort(key=lambda hypothesis: hypothesis.cost)
    new_track = _Hypothesis(nodes=(node,), links=(), cost=graph.entry_costs[node] - reward)
    return [new_track, *continuations[:MAX_HYPOTHESES_PER_NODE]]


def _prune_hypotheses(graph: TrackletGraph, hypotheses: _HypothesesByLastNode, old_nodes: set[int]) -> None:
    """N-scan pruning: delete the hypotheses that give one of `old_nodes` another predecessor than the best one does."""
    best_predecessors: dict[int, int | None] = {}
    for hypothesis in _select_global_hypothesis(graph, hypotheses):
        best_predecessors.update(hypothesis.iterate_predecessors())

    def is_consistent(hypothesis: _Hypothesis) -> bool:
        return all(
            best_predecessors.get(node, predecessor) == predecessor
            for node, predecessor in hypothesis.iterate_predecessors()
            if node in old_nodes
        )

    for node, node_hypotheses in hypotheses.items():
        hypotheses[node] = list(filter(is_consistent, node_hypotheses))


def _select_global_hypothesis(graph: TrackletGraph, hypotheses: _HypothesesByLastNode) -> list[_Hypothesis]:
    """Return the maximum-weight independent set of hypotheses, where two conflict if they share a node."""
    # Imported here because scipy.optimize takes 20 MB, and the other solvers do not need it.
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import csr_array

    candidates = [
        hypothesis
        for last_node, node_hypotheses in hypotheses.items()
        for hypothesis in node_hypotheses
        if hypothesis.cost + graph.exit_costs[last_node] < 0
    ]
    if not candidates:
        return []
    costs = np.array([hypothesis.cost + graph.exit_costs[hypothesis.nodes[-1]] for hypothesis in candidates])
    memberships = [(node, index) for index, hypothesis in enumerate(candidates) for node in hypothesis.nodes]
    rows, columns = np.array(memberships, np.int32).T
    each_node_once = LinearConstraint(csr_array((np.ones(len(rows)), (rows, columns))), ub=1)
    options = {"node_limit": MAX_BRANCH_AND_BOUND_NODES, "mip_rel_gap": 0}
    solution = milp(costs, integrality=1, bounds=Bounds(0, 1), constraints=each_node_once, options=options)
    return [hypothesis for hypothesis, value in zip(candidates, solution.x, strict=True) if round(value) == 1]
