"""Rough costs for one thread, in seconds. They steer choices that affect speed alone."""

import math

from nearkin.index.segments import Segment

CALL = 3e-5  # the Python around one more call to an engine


def building(segment: Segment, rows: int) -> float:
    """Gathering so many of a segment's rows and building an engine for them."""
    return 1.5e-3 + rows * (1e-7 + 1.2e-9 * segment.width)


def scanning(segment: Segment, rows: int, queries: int) -> float:
    """Passing over so many rows. A tree passes over few, however many there are."""
    if segment.is_streamed:
        return building(segment, rows) + queries * rows * segment.width * 7e-12
    if segment.metric.function is not None:
        return queries * rows * (1e-7 + 1e-9 * segment.width)
    is_tree = segment.engine.name == "tree"
    return 0.0 if is_tree else (queries + 4) * rows * (1e-10 + 7e-12 * segment.width)


def listing(segment: Segment, neighbours: int) -> float:
    """Finding, measuring and sorting so many neighbours."""
    return neighbours * (8e-8 + 8e-10 * segment.width)


def measuring(segment: Segment, rows: int, queries: int) -> float:
    """Computing the distance to each of so many rows, where the engine can."""
    if not segment.engine.can_measure:
        return math.inf
    per_value = 2e-9 if segment.engine.name == "pairwise" else 4e-10
    return queries * (CALL / 2 + rows * (1e-8 + per_value * segment.width))
