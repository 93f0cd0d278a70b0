"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of Shampoo's preconditioner.

The matrices of these networks are tiny, so the rotation costs little, and it is worth several times
as many steps of plain Adam. All state lives in tensors that change in place, so a GPU can replay a step.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

_MOMENTUM, _MEMORY = 0.95, 0.99


class Soap(torch.optim.Optimizer):
    def __init__(self, stacks: Iterable[Sequence[Tensor]]) -> None:
        """The matrices of a stack have one shape and get their gradients together, so they move as one."""
        super().__init__([{"params": list(stack)} for stack in stacks], {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            matrices = group["params"]
            if matrices[0].grad is not None:
                gradients = torch.stack([matrix.grad.flatten(1) for matrix in matrices])
                moves = _direction(self.state[matrices[0]], gradients) * group["lr"]
                for matrix, move in zip(matrices, moves, strict=True):
                    matrix.sub_(move.view(matrix.shape))

    def follow_eigenvectors(self) -> None:
        """One round of power iteration, which keeps each direction beside its own running square."""
        for state in self.state.values():
            for axis, side in enumerate(("left", "right"), 1):
                basis, moment = state[side], state[f"{side}_moment"]
                trace = moment.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
                product = moment @ basis + 1e-7 * trace * basis
                order = (basis * product).sum(1, keepdim=True).argsort(descending=True)
                state["square"].copy_(state["square"].take_along_dim(order.movedim(2, axis), axis))
                basis.copy_(torch.linalg.qr(product.take_along_dim(order, 2)).Q)


def _direction(state: dict[str, Tensor], gradients: Tensor) -> Tensor:
    if not state:
        count, *sizes = gradients.shape
        rows, columns = (torch.eye(size, device=gradients.device).repeat(count, 1, 1) for size in sizes)
        state.update(count=gradients.new_zeros(()), mean=0 * gradients, square=0 * gradients)
        state.update(left=rows, right=columns, left_moment=0 * rows, right_moment=0 * columns)
    steps, left, right = state["count"].add_(1), state["left"], state["right"]
    state["left_moment"].baddbmm_(gradients, gradients.mT, beta=0.995)
    state["right_moment"].baddbmm_(gradients.mT, gradients, beta=0.995)
    state["mean"].lerp_(gradients, 1 - _MOMENTUM)
    state["square"].lerp_((left.mT @ gradients @ right).square_(), 1 - _MEMORY)
    scaled = (left.mT @ state["mean"] @ right).div_(state["square"].sqrt().add_(1e-12))
    return (left @ scaled @ right.mT).mul_((1 - _MEMORY**steps).sqrt() / (1 - _MOMENTUM**steps))
