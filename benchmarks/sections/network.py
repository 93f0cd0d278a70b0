"""The networks beside ONNX Runtime

One network alone, on 320x240 and one core: ours in 8 bits, ONNX Runtime's in float32.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measuring import Run, timed, typical
from benchmarks.report import milliseconds, table
from upsight_common.degradation import Degradation
from upsight_sink.sr.neural.network.tuning import tuned_network
from upsight_sink.sr.neural.network.weights import conditioning_for, read_weights, trunk_of
from upsight_sink.sr.neural.planes import Scratch
from upsight_sink.sr.noise import Noise

NETWORKS = {"live-luma": 3, "live-mixed": 2, "best-luma": 3}
"""The weight file, and the scale at which it runs."""
SIZE = 240, 320


def onnx_session(name: str, scale: int, shape: tuple[int, ...]) -> Callable[[], object]:
    """The same layers in float32, without the rounding, which ONNX Runtime has no need of."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    stored = read_weights(name)
    nodes, weights, value = [], [], "input"
    for layer in (f"stem.{scale}", *trunk_of(stored), f"head.{scale}"):
        kernel = stored[f"{layer}.weights"] * stored[f"{layer}.steps"][:, None, None, None]
        weights += [
            numpy_helper.from_array(kernel, layer),
            numpy_helper.from_array(kernel[:, 0, 0, 0], f"{layer} bias"),
        ]
        nodes.append(
            helper.make_node("Conv", [value, layer, f"{layer} bias"], [f"{layer} sum"], pads=[1] * 4)
        )
        nodes.append(helper.make_node("Relu", [f"{layer} sum"], [value := f"{layer} out"]))
    given = helper.make_tensor_value_info("input", TensorProto.FLOAT, (1, *shape))
    result = helper.make_tensor_value_info(nodes[-2].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes[:-1], name, [given], [result], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return partial(session.run, None, {"input": np.random.default_rng(0).random((1, *shape), np.float32)})


def measure(run: Run) -> list[str]:
    rows = []
    for name, scale in NETWORKS.items():
        ours = tuned_network(name, scale, conditioning_for(Degradation(scale, scale / 2), Noise()))
        inputs = Scratch().planes("", ours.channels[0] // 4, SIZE, np.int32)
        outputs = Scratch().planes("", ours.channels[-1], SIZE)
        jobs = (
            partial(ours.fill, inputs, outputs, 0, SIZE[0]),
            onnx_session(name, scale, (int(ours.channels[0]), *SIZE)),
        )
        seconds = (typical([timed(job) for _ in range(2 * run.repeats)]) for job in jobs)
        rows.append((f"`{name}`, x{scale}", *map(milliseconds, seconds)))
    return [table(("ms per frame", "our kernels", "ONNX Runtime"), rows)]
