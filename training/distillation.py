"""Learning from a larger network. Its answer lacks the part of the truth that no network can know, and
whose noise a small batch would take far longer to average away.
"""

from dataclasses import replace

import numpy as np

from training.examples import Example
from upsight_common.images import Image
from upsight_sink.sr.neural.network.tuning import tuned_network
from upsight_sink.sr.neural.network.weights import read_weights
from upsight_sink.sr.neural.planes import Scratch, interior
from upsight_sink.sr.neural.reference.transfer import WEIGHT_UNIT


def answer_of(name: str, example: Example, scale: int) -> Image:
    """What the kernels make of it, with those shipped weights."""
    count, *size = example.features.shape
    groups = Scratch().planes("", count // 4, (size[0], size[1]), np.int32)
    outputs = Scratch().planes("", len(read_weights(name)[f"head.{scale}.weights"]), (size[0], size[1]))
    unsigned = (example.features ^ np.int8(-128)).reshape(-1, 4, *size).transpose(0, 2, 3, 1)
    interior(groups)[:] = np.ascontiguousarray(unsigned).view(np.int32)[..., 0]
    tuned_network(name, scale, example.conditioning).fill(groups, outputs, 0, size[0])
    return interior(outputs)


def taught(example: Example, teacher: str, scale: int) -> Example:
    """The teacher's answer is the target, and the size of its error is one more plane of the details."""
    target, weights = np.split(answer_of(teacher, example, scale), [len(example.target)])
    details = example.target[:0] if example.details is None else example.details
    if len(weights):
        target = target + (weights * details).reshape(-1, *target.shape).sum(0) * WEIGHT_UNIT
    error = np.sqrt(np.square(example.target - target).mean(0, keepdims=True))
    return replace(example, target=target, details=np.concatenate([details, error]))
