"""Writes an ONNX graph layer by layer, so that exporting a network needs no PyTorch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

Weights = Mapping[str, NDArray[Any]]

INPUT = "input"
_OPSET, _IR_VERSION = 17, 8
_WEIGHT_LEVELS = 63  # 7 bits, since 8 overflow the 16-bit sums on x86 CPUs without VNNI


class Graph:
    """Each method adds a layer, and returns the name of its output.

    `x` is the name of the layer's input, and `name` is the prefix of its weights' names.
    """

    def __init__(self, weights: Weights, *, quantised: bool = False) -> None:
        self.weights = weights
        self._quantised = quantised
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input is an earlier layer's name, or a constant."""
        return self._add(kind, inputs, attributes, 1)[0]

    def linear(self, x: str, name: str) -> str:
        matrix = self.weights[f"{name}.weight"].T
        if self._quantised:
            step = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _WEIGHT_LEVELS
            levels, x_step, x_zero = self._add("DynamicQuantizeLinear", [x], {}, 3)
            x = self.op("MatMulInteger", levels, np.rint(matrix / step).astype(np.int8), x_zero)
            x = self.op("Cast", x, to=TensorProto.FLOAT)
            x = self.op("Mul", x, self.op("Mul", x_step, step))
        else:
            x = self.op("MatMul", x, matrix)
        bias = self.weights.get(f"{name}.bias")
        return x if bias is None else self.op("Add", x, bias)

    def convolution(self, x: str, name: str, stride: int = 1, *, padded: bool = True) -> str:
        kernel = self.weights[f"{name}.weight"]
        sides, bias = kernel.shape[2:], self.weights.get(f"{name}.bias")
        return self.op(
            "Conv",
            *([x, kernel] if bias is None else [x, kernel, bias]),
            strides=[stride] * len(sides),
            pads=[side // 2 * padded for side in sides] * 2,
            group=len(kernel) if kernel.shape[1] == 1 else 1,
        )

    def batch_norm(self, x: str, name: str) -> str:
        parts = ("weight", "bias", "running_mean", "running_var")
        return self.op("BatchNormalization", x, *(self.weights[f"{name}.{p}"] for p in parts))

    def layer_norm(self, x: str, name: str, epsilon: float) -> str:
        scale, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return self.op("LayerNormalization", x, scale, bias, epsilon=epsilon)

    def gelu(self, x: str) -> str:
        gate = self.op("Add", self.op("Erf", self.op("Div", x, 2**0.5)), 1.0)
        return self.op("Mul", self.op("Mul", x, gate), 0.5)

    def attention(self, x: str, names: Sequence[str], heads: int) -> str:
        """`names` are those of the query, key, value and output projections."""
        width = len(self.weights[f"{names[0]}.weight"])
        query, key, value = (
            self.op(
                "Transpose",
                self.op("Reshape", self.linear(x, n), [1, -1, heads, width // heads]),
                perm=order,
            )
            for n, order in zip(names, ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=False)
        )
        scores = self.op("Mul", self.op("MatMul", query, key), (width // heads) ** -0.5)
        mixed = self.op("MatMul", self.op("Softmax", scores), value)
        mixed = self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [1, -1, width])
        return self.linear(mixed, names[3])

    def finish(self, input_shape: Sequence[int], output: str) -> bytes:
        graph = helper.make_graph(
            self._nodes,
            "backbone",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, input_shape)],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, [1, "features"])],
            self._constants,
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _add(
        self, kind: str, inputs: Sequence[Any], attributes: Mapping[str, Any], count: int
    ) -> list[str]:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = [f"{kind}_{len(self._nodes)}_{place}" for place in range(count)]
        self._nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant_{len(self._constants)}"
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, name))
        return name
