"""Stored rows, each of which belongs to one of a ridge posterior's groups, and the sums over them."""

import torch
from torch import Tensor


def membership(arms: Tensor, groups: int) -> Tensor:
    """1 where a row belongs to a group, [lanes, groups, rows], for `arms` [lanes, rows]."""
    return (arms[:, None] % groups == torch.arange(groups, device=arms.device)[:, None]).double()


class GroupedRows:
    def __init__(self, x: Tensor, arms: Tensor, groups: int, rewards: Tensor | None) -> None:
        """`x` is [lanes, rows, features]. Any `rewards` become its last column."""
        self.x = (x if rewards is None else torch.cat([x, rewards[..., None]], 2)).double()
        self._membership = membership(arms, groups)

    def counts(self) -> Tensor:
        """[lanes, groups]"""
        return self._membership.sum(2)

    def forms(self, matrices: Tensor) -> Tensor:
        """x'Mx, [lanes, rows], with each row's own group's M out of [lanes, groups, features, features]."""
        x = self.x[:, None]
        return (torch.linalg.vecdot(x @ matrices, x) * self._membership).sum(1)

    def sums(self, values: Tensor) -> Tensor:
        """Each group's sum of `values` [lanes, rows]."""
        return (self._membership * values[:, None]).sum(2)

    def total_product(self, other: "GroupedRows") -> Tensor:
        """X'Y over all groups, [lanes, features, features], where `other` has the same rows' Y."""
        return self.x.mT @ other.x

    def outer_sums(self, weights: Tensor | None = None) -> Tensor:
        """Each group's sum of weight * xx', [lanes, groups, features, features]."""
        shares = self._membership if weights is None else self._membership * weights[:, None]
        return (self.x[:, None] * shares[..., None]).mT @ self.x[:, None]
