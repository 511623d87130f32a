"""Builds the tracklet graph from the measurements in the sliding window."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from edge_tracker.tracking.endpoints import fit_endpoints
from edge_tracker.tracking.graph import TrackletGraph
from edge_tracker.tracking.link_costs import compute_link_costs, find_candidate_links
from edge_tracker.tracking.measurements import Measurements
from edge_tracker.tracking.scene_model import SceneModel

ENDPOINT_BASE_COST = 0.5  # nats, added to the scene model's entry and exit costs
FINALIZED_TRACKLET_REWARD = 1e3  # so large that no solver discards the tracklet
# A tracklet whose height does not fit its position loses its reward over the next standard deviation.
MAX_PLAUSIBLE_HEIGHT_Z_SCORE = 3.5


def build_tracklet_graph(
    measurements: Measurements,
    first_indices: np.ndarray,
    last_indices: np.ndarray,
    is_finalized: np.ndarray,
    latest_time: float,
    scene_model: SceneModel,
) -> TrackletGraph:
    """Return the graph whose node i is the columns `first_indices[i]` to `last_indices[i]` of `measurements`.

    A node that `is_finalized` has no incoming links. One with a measurement at `latest_time` has no outgoing links.
    """
    node_count = len(first_indices)
    graph = TrackletGraph(
        entry_costs=np.zeros(node_count),
        exit_costs=np.zeros(node_count),
        rewards=np.full(node_count, FINALIZED_TRACKLET_REWARD),
        start_times=measurements.times[first_indices],
        link_sources=np.empty(0, int),
        link_targets=np.empty(0, int),
        link_costs=np.empty(0),
        link_gap_seconds=np.empty(0),
    )

    target_nodes = (~is_finalized).nonzero()[0]
    if not len(target_nodes):
        return graph
    target_starts = first_indices[target_nodes]
    targets = fit_endpoints(measurements, target_starts, last_indices[target_nodes], target_starts, scene_model)
    graph.entry_costs[target_nodes] = scene_model.compute_entry_costs(targets.log_boxes) + ENDPOINT_BASE_COST
    log_odds = np.add.reduceat(measurements.log_odds, first_indices)[target_nodes]
    height_z_scores = scene_model.compute_height_z_scores(targets.log_boxes, targets.classes)
    lost_fractions = (height_z_scores - MAX_PLAUSIBLE_HEIGHT_Z_SCORE).clip(0, 1)
    graph.rewards[target_nodes] = log_odds - np.maximum(log_odds, 0) * lost_fractions

    source_nodes = (measurements.times[last_indices] < latest_time).nonzero()[0]
    if not len(source_nodes):
        return graph
    source_ends = last_indices[source_nodes]
    sources = fit_endpoints(measurements, first_indices[source_nodes], source_ends, source_ends, scene_model)
    graph.exit_costs[source_nodes] = scene_model.compute_exit_costs(sources.log_boxes) + ENDPOINT_BASE_COST

    links = find_candidate_links(sources, targets, latest_time)
    link_costs = compute_link_costs(sources, targets, links)
    link_sources = source_nodes[links.source_indices]
    link_targets = target_nodes[links.target_indices]
    has_gain = link_costs < graph.exit_costs[link_sources] + graph.entry_costs[link_targets]
    return replace(
        graph,
        link_sources=link_sources[has_gain],
        link_targets=link_targets[has_gain],
        link_costs=link_costs[has_gain],
        link_gap_seconds=links.gap_seconds[has_gain],
    )
