"""A round's examples: made in other processes while the last round runs, and cropped on the device."""

import gc
import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from training.examples import Example
from upsight_sink.sr.runtime.workers import usable_cores

Maker = Callable[[np.random.Generator, int], Example]

_LARGEST_LOT = 128


class Batch(NamedTuple):
    """Examples of one scale, stacked."""

    conditioning: Tensor
    features: Tensor
    target: Tensor
    details: Tensor

    def crops(self, count: int, side: int) -> "Batch":
        """Drawn at random, with the channels last in memory."""
        stored, _, height, width = self.features.shape
        chosen, top, left = (
            torch.randint(choices, (count, 1, 1), device=self.conditioning.device)
            for choices in (stored, height - side + 1, width - side + 1)
        )
        span = torch.arange(side, device=self.conditioning.device)
        rows, columns = top + span[:, None], left + span
        features, target, details = (
            planes[chosen, :, rows, columns].permute(0, 3, 1, 2) for planes in self[1:]
        )
        return Batch(self.conditioning[chosen.flatten()], features, target.float(), details.float())


def datasets(
    make: Maker, counts: Mapping[int, int], seeds: list[tuple[int, ...]], device: torch.device
) -> Iterator[dict[int, Batch]]:
    """For each seed, `counts` examples of each scale, always in the same tensors."""
    lots = [
        (scale, first, min(first + _LARGEST_LOT, count))
        for scale, count in counts.items()
        for first in range(0, count, _LARGEST_LOT)
    ]

    def make_lot(order: tuple[int, ...]) -> Batch:
        scale, first, last = order[-3:]
        rng = np.random.default_rng(order)
        return _stack([make(rng, scale) for _ in range(first, last)])

    helpers = min(usable_cores() - 1, len(lots))
    loader = DataLoader(
        [(*seed, *lot) for seed in seeds for lot in lots],
        batch_size=None,
        collate_fn=make_lot,
        num_workers=helpers,
        prefetch_factor=math.ceil(len(lots) / helpers) if helpers else None,
        multiprocessing_context="fork" if helpers else None,
        worker_init_fn=lambda _: os.nice(10),
    )
    gc.collect()  # A forked helper that collected a GPU's garbage would crash.
    made, dataset = iter(loader), dict[int, Batch]()
    for _ in seeds:
        for (scale, first, last), lot in zip(lots, made, strict=False):
            if scale not in dataset:
                dataset[scale] = Batch(
                    *(t.new_empty(counts[scale], *t.shape[1:], device=device) for t in lot)
                )
            for stored, tensor in zip(dataset[scale], lot, strict=True):
                stored[first:last] = tensor
        yield dataset


def _stack(examples: list[Example]) -> Batch:
    offered = [example.target[:0] if example.details is None else example.details for example in examples]
    arrays = (
        np.array([example.conditioning for example in examples], np.float32),
        np.array([example.features for example in examples]),
        np.array([example.target for example in examples]),
        np.array(offered),
    )
    conditioning, features, target, details = map(torch.from_numpy, arrays)
    # Both hold small differences, which lose nothing that matters in half the bytes.
    return Batch(conditioning, features, target.half(), details.half())
