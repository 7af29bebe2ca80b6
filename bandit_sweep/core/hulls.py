"""The upper hull of (cost, reward) points: the most that a random mix of them earns at each cost."""

from collections.abc import Iterable, Sequence


def upper_hull(points: Iterable[Sequence[float]]) -> list[list[float]]:
    """Its corners, from the cheapest point to the best. Spending more than that gains nothing."""
    hull: list[list[float]] = []
    for cost, reward in sorted(points, key=lambda point: (point[0], -point[1])):
        if hull and reward <= hull[-1][1]:
            continue
        while len(hull) > 1:
            (first_cost, first), (last_cost, last) = hull[-2:]
            if (last - first) * (cost - first_cost) > (reward - first) * (last_cost - first_cost):
                break
            hull.pop()
        hull.append([float(cost), float(reward)])
    return hull
