"""The problem that the sliding window solves: choose the disjoint paths of least total cost through a graph."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

NO_PATH = -1


@dataclass(frozen=True)
class TrackletGraph:
    """Nodes are tracklets, and a path is a track. A path costs its entry, links and exit, minus its nodes' rewards."""

    # One entry per node.
    entry_costs: np.ndarray
    exit_costs: np.ndarray
    rewards: np.ndarray
    start_times: np.ndarray

    # One entry per link. A link leads from a source node to a target node that starts later.
    link_sources: np.ndarray
    link_targets: np.ndarray
    link_costs: np.ndarray
    link_gap_seconds: np.ndarray

    def compute_single_node_costs(self) -> np.ndarray:
        """Return the cost of each node as a path of its own."""
        return self.entry_costs + self.exit_costs - self.rewards

    def compute_link_gains(self) -> np.ndarray:
        """Return the cost that each link saves, compared with ending one path and beginning another."""
        return self.exit_costs[self.link_sources] + self.entry_costs[self.link_targets] - self.link_costs

    def list_linked_nodes(self) -> np.ndarray:
        """Return the sorted indices of the nodes that have a link."""
        return np.unique(np.concatenate([self.link_sources, self.link_targets]))

    def find_path_roots(self, selected_links: np.ndarray) -> np.ndarray:
        """Return the first node of each node's path along `selected_links`.

        A path whose cost is not negative is a false track, and its nodes get NO_PATH.
        """
        sources = self.link_sources[selected_links]
        targets = self.link_targets[selected_links]
        roots = np.arange(len(self.rewards))
        roots[targets] = sources
        # Pointer jumping: each iteration doubles the distance covered.
        ancestors = roots[roots]
        while (roots != ancestors).any():
            roots = ancestors
            ancestors = roots[roots]

        node_costs = self.compute_single_node_costs()
        node_costs[targets] += self.link_costs[selected_links] - self.entry_costs[targets] - self.exit_costs[sources]
        path_costs = np.bincount(roots, weights=node_costs, minlength=len(roots))
        return np.where(path_costs[roots] < 0, roots, NO_PATH)
