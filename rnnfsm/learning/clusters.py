"""Cut the network's hidden states into clusters, more finely than the machine needs."""

import numpy as np

from rnnfsm.learning.rows import Integers, renumber

SAMPLE = 10_000
ITERATIONS = 8


def cluster(points: np.ndarray, count: int, random: np.random.Generator) -> Integers:
    """k-means from a k-means++ start, fitted on a sample: the cluster of each of `points`."""
    sample = points[random.permutation(len(points))[:SAMPLE]]
    centres, norms = sample[:count].copy(), np.square(sample).sum(axis=1)
    distance = np.full(len(sample), np.inf)
    for index, centre in enumerate(centres[:-1], 1):
        distance = np.minimum(
            distance, np.abs(norms - 2 * sample @ centre + centre @ centre) + 1e-9
        )
        centres[index] = sample[random.choice(len(sample), p=distance / distance.sum())]
    for _ in range(ITERATIONS):
        member = np.eye(len(centres), dtype=points.dtype)[_nearest(sample, centres)]
        centres = member.T @ sample / np.maximum(member.sum(axis=0), 1)[:, None]
    parts = np.array_split(points, len(points) // SAMPLE + 1)
    return renumber(np.concatenate([_nearest(part, centres) for part in parts]))


def _nearest(points: np.ndarray, centres: np.ndarray) -> Integers:
    return (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
