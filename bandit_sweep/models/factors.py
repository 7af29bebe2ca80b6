"""Square roots of many symmetric matrices at once. A matrix that is not positive definite gives NaN."""

import torch
from torch import Tensor


def roots(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """The lower triangle L with L L' = matrix, and S with S S' = matrix^-1."""
    lower, failed = torch.linalg.cholesky_ex(matrices)
    identity = torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
    inverse = torch.linalg.solve_triangular(lower.mT, identity, upper=True)
    return lower, torch.where(failed[..., None, None] > 0, torch.nan, inverse).contiguous()
