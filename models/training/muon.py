"""Muon (Jordan et al., 2024): momentum with orthogonalized steps.

torch.optim.Muon takes no convolution kernels, and always computes in bfloat16, which most CPUs only emulate.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .device import IS_GPU

MOMENTUM = 0.9
NEWTON_SCHULZ_ITERATION_COUNT = 5
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # from the paper


def compute_norms(matrices: Tensor) -> Tensor:
    return matrices.norm(dim=(1, 2), keepdim=True) + 1e-12


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of each matrix in the (n, rows, columns) stack towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrices = (matrices / compute_norms(matrices)).to(torch.bfloat16 if IS_GPU else torch.float32)
    for _ in range(NEWTON_SCHULZ_ITERATION_COUNT):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices.float()


class Muon(torch.optim.Optimizer):
    """For kernels followed by batch norm, whose scale has no effect: `lr` is relative to the kernel's constant norm.

    The kernels of a parameter group must have one shape, because they are updated as one stack.
    """

    def __init__(self, parameter_groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(parameter_groups, {})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            kernels = group["params"]
            weights = torch.stack(kernels).flatten(2)
            gradients = torch.stack([kernel.grad for kernel in kernels]).flatten(2)
            state = self.state[kernels[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            state["momentum"].lerp_(gradients, 1 - MOMENTUM)
            directions = orthogonalize_matrices(gradients.lerp(state["momentum"], MOMENTUM))
            norms = compute_norms(weights)
            weights -= directions * (group["lr"] * norms / compute_norms(directions))
            weights *= norms / compute_norms(weights)
            torch._foreach_copy_(kernels, weights.unflatten(2, kernels[0].shape[1:]).unbind())
