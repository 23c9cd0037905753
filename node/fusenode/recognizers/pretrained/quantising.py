"""Converts a ResNet's graph to 8-bit integers, which makes it twice as fast on a CPU.

ONNX Runtime gives all channels of a tensor one step, so weak channels would get only a few levels.
As in Nagel et al.'s *Data-Free Quantization* (2019), the channels are first made more alike by
gains that are folded into the weights, and the biases are corrected for the weights' rounding.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from fusenode.core.arrays import Floats
from fusenode.neural.session import open_session
from fusenode.recognizers.pretrained.graph import INPUT, WEIGHT_LEVELS, Graph

_EQUALISATION = 0.5  # the power of a channel's range by which it is divided
_WEAKEST_CHANNEL = 0.1  # a range under this share of the median may be an accident of the samples


class _Statistics(NamedTuple):
    """For each channel of a tensor."""

    low: Floats
    high: Floats
    mean: Floats


class _Integers(NamedTuple):
    """A tensor whose true values are `(name - zero) * step * gains`."""

    name: str
    step: np.float32
    zero: np.uint8
    gains: Floats

    @property
    def operands(self) -> tuple[str, np.float32, np.uint8]:
        return self.name, self.step, self.zero


def add_quantised(graph: Graph, network: bytes, samples: Iterable[Floats]) -> str:
    """Adds a copy of `network` to `graph`, and returns its output.

    `network` has only Conv, Relu, Add and MaxPool, and `samples` are inputs that show their ranges.
    The stem, which ends with the MaxPool, keeps its floats: dark pictures need their precision.
    """
    model = onnx.load_from_string(network)
    nodes = list(model.graph.node)
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    rectified = {node.input[0]: node.output[0] for node in nodes if node.op_type == "Relu"}
    stem_length = [node.op_type for node in nodes].index("MaxPool") + 1
    layers = [node for node in nodes[stem_length:] if node.op_type != "Relu"]

    def result_of(node: NodeProto) -> Any:
        """Integers that start at zero are rectified by their rounding."""
        return rectified.get(node.output[0], node.output[0])

    stem = nodes[stem_length - 1].output[0]
    statistics = _measure(model, [stem, *map(result_of, layers)], samples)
    gains = _gains(statistics, [[*n.input, result_of(n)] for n in layers if n.op_type == "Add"])

    def planned(tensor: str) -> _Integers:
        low, high, _ = statistics[tensor]
        least, most = min((low / gains[tensor]).min(), 0), (high / gains[tensor]).max()
        step = (most - least) / 255
        return _Integers("", np.float32(step), np.uint8(round(-least / step)), gains[tensor])

    x = INPUT
    for node in nodes[:stem_length]:
        x = graph.op(node.op_type, x, *map(constants.get, node.input[1:]), **_attributes(node))
    out = planned(stem)
    x = graph.op("Div", x, out.gains[:, None, None])
    tensors = {stem: out._replace(name=graph.op("QuantizeLinear", x, out.step, out.zero))}
    for node in layers:
        out, first = planned(result_of(node)), tensors[node.input[0]]
        if node.op_type == "Add":
            operands = *first.operands, *tensors[node.input[1]].operands, out.step, out.zero
            x = graph.op("QLinearAdd", *operands, domain="com.microsoft")
        else:
            kernel, bias = map(constants.__getitem__, node.input[1:])
            mean = statistics[node.input[0]].mean
            x = graph.op(
                "QLinearConv", *_convolution(kernel, bias, first, mean, out), **_attributes(node)
            )
        tensors[result_of(node)] = out._replace(name=x)
    x = graph.op("DequantizeLinear", x, out.step, out.zero)
    return graph.op("Mul", x, out.gains[:, None, None])


def _convolution(
    kernel: Floats, bias: Floats, x: _Integers, mean: Floats, out: _Integers
) -> tuple[object, ...]:
    """Returns the operands of QLinearConv. `mean` is that of each channel of `x`."""
    kernel = kernel * x.gains[:, None, None] / out.gains[:, None, None, None]
    steps = np.maximum(np.abs(kernel).max((1, 2, 3)), 1e-6) / WEIGHT_LEVELS
    exact = kernel / steps[:, None, None, None]
    levels = np.rint(exact)
    bias = bias / out.gains / steps + (exact - levels).sum((2, 3)) @ (mean / x.gains)
    bias = np.rint(bias.astype(float) / x.step).clip(-(2**30), 2**30).astype(np.int32)
    weights = levels.astype(np.int8), steps, np.zeros(len(steps), np.int8)
    return *x.operands, *weights, out.step, out.zero, bias


def _measure(
    model: onnx.ModelProto, tensors: list[str], samples: Iterable[Floats]
) -> dict[str, _Statistics]:
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, tensors))
    session = open_session(model.SerializeToString())
    seen = [
        [[f(x, axis=(0, 2, 3)) for f in (np.min, np.max, np.mean)] for x in outputs]
        for outputs in (session.run(tensors, {INPUT: sample}) for sample in samples)
    ]
    by_tensor = (np.swapaxes(own, 0, 1) for own in zip(*seen, strict=True))
    return {
        name: _Statistics(lows.min(0), highs.max(0), means.mean(0))
        for name, (lows, highs, means) in zip(tensors, by_tensor, strict=True)
    }


def _gains(statistics: dict[str, _Statistics], sums: list[list[str]]) -> dict[str, Floats]:
    """The terms and the result of each of the `sums` must share their gains."""
    groups = {name: [name] for name in statistics}
    for names in sums:
        group = [member for name in names for member in groups[name]]
        groups |= dict.fromkeys(group, group)
    gains = {}
    for name, group in groups.items():
        ranges = np.max([np.maximum(-statistics[n].low, statistics[n].high) for n in group], 0)
        typical = np.median(ranges[ranges > 0])
        gains[name] = np.maximum(ranges / typical, _WEAKEST_CHANNEL) ** _EQUALISATION
    return gains


def _attributes(node: NodeProto) -> dict[str, object]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}
