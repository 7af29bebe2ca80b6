"""Likelihood matching: the covariance under which new features keep the variances that old ones had."""

import torch
from torch import Tensor

from bandit_sweep.models.factors import roots
from bandit_sweep.models.grouped import GroupedRows

CHANGE_PENALTY = 1e-3  # towards the identity, so that a barely active unit does not blow the map up
SIGN_ITERATIONS = 50  # each multiplies a small eigenvalue by 1.5, so this resolves 1e-8 of the largest


def match_variances(covariance: Tensor, before: GroupedRows, after: GroupedRows, steps: int) -> Tensor:
    """Projected gradient descent on each group's sum_j (z_j'S z_j - u_j'C u_j)^2 over semidefinite S.

    C is [lanes, groups, d, d], u is `before` and z is `after`. The step is 1 / (2 sum |z_j|^4): that
    trace bounds the loss's top curvature.
    """
    targets = before.forms(covariance)
    curvature = after.sums(after.x.norm(dim=2).square().square()).clamp(min=1e-300)[..., None, None]
    # The loss is so ill-conditioned that descent from C itself takes thousands of steps. It starts from C
    # carried through the best linear map between the features, which is the answer if they differ by one.
    change = linear_change(before, after)[:, None]
    matched = change @ covariance @ change.mT
    for _ in range(steps):
        matched = nearest_semidefinite(matched - after.outer_sums(after.forms(matched) - targets) / curvature)
    return matched


def linear_change(before: GroupedRows, after: GroupedRows) -> Tensor:
    """The least-squares T in `before` = `after` T; the identity in directions that the rows do not span."""
    gram = after.total_product(after)
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    _, root = roots(gram + CHANGE_PENALTY * identity)
    return identity + root @ (root.mT @ (after.total_product(before) - gram))


def nearest_semidefinite(matrices: Tensor) -> Tensor:
    """Symmetric `matrices` with their negative eigenvalues set to zero. One with a NaN stays NaN."""
    if matrices.device.type != "cpu":
        return by_matrix_sign(matrices)
    indefinite = (torch.linalg.cholesky_ex(matrices).info > 0) & matrices.sum((-2, -1)).isfinite()
    if indefinite.any():
        matrices = matrices.index_put((indefinite,), by_eigenvalues(matrices[indefinite]))
    return matrices


def by_eigenvalues(matrices: Tensor) -> Tensor:
    """`nearest_semidefinite` for finite matrices."""
    values, vectors = torch.linalg.eigh(matrices)
    return (vectors * values.clamp(min=0)[..., None, :]) @ vectors.mT


def by_matrix_sign(matrices: Tensor) -> Tensor:
    """`nearest_semidefinite` as (A + A sign(A)) / 2 by Newton-Schulz, since `eigh` waits for a GPU."""
    flat = (matrices + matrices.mT).flatten(0, -3) / 2
    sign = flat / torch.linalg.matrix_norm(flat, keepdim=True).clamp(min=1e-300)
    for _ in range(SIGN_ITERATIONS):
        sign = torch.baddbmm(sign, sign, sign @ sign, beta=1.5, alpha=-0.5)
    return torch.baddbmm(flat, flat, sign, beta=0.5, alpha=0.5).view_as(matrices)
