"""A step as one CUDA graph: launching a small network's kernels takes longer than running them."""

from collections import deque
from collections.abc import Callable

import torch

_REHEARSALS = 3
_STEPS_AHEAD = 4


class GraphedStep:
    """Does what `step` does. `step` must read and write the same tensors every time."""

    def __init__(self, step: Callable[[], None]) -> None:
        self._step, self._calls, self._graph = step, 0, torch.cuda.CUDAGraph()
        self._unfinished: deque[torch.cuda.Event] = deque()

    def __call__(self) -> None:
        self._calls += 1
        # The first calls compile, and make the optimizers' state, neither of which can be recorded.
        if self._calls <= _REHEARSALS:
            self._step()
            return
        if self._calls == _REHEARSALS + 1:
            with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream()):
                self._step()
        self._graph.replay()
        # CUDA spins when its queue is full. Sleeping instead leaves the core to the making of examples.
        self._unfinished.append(event := torch.cuda.Event(blocking=True))
        event.record()
        if len(self._unfinished) > _STEPS_AHEAD:
            self._unfinished.popleft().synchronize()
