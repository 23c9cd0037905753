"""Writes an ONNX graph layer by layer, so that exporting a network needs no PyTorch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

Weights = Mapping[str, NDArray[Any]]
Shape = Sequence[int | str | None] | None  # a variable size is a name or None

INPUT = "input"
_OPSET, _IR_VERSION = 17, 8
WEIGHT_LEVELS = 63  # 7 bits, since 8 overflow the 16-bit sums on x86 CPUs without VNNI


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

    def named(self, x: str, name: str) -> str:
        """Gives a layer's output a name that other programs know."""
        self._nodes.append(helper.make_node("Identity", [x], [name]))
        return name

    def linear(self, x: str, name: str, *, quantised: bool = False) -> str:
        matrix = self.weights[f"{name}.weight"].T
        if quantised or self._quantised:
            x = self.quantised_product(x, *self.quantise(matrix))
        else:
            x = self.op("MatMul", x, matrix)
        bias = self.weights.get(f"{name}.bias")
        return x if bias is None else self.op("Add", x, bias)

    def quantise(self, matrix: NDArray[Any]) -> tuple[str, str]:
        """Stores a matrix as integers. Returns their name, and that of each column's step."""
        step = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / WEIGHT_LEVELS
        return self._constant(np.rint(matrix / step).astype(np.int8)), self._constant(step)

    def quantised_product(self, x: str, matrix: str, step: str) -> str:
        levels, x_step, x_zero = self._add("DynamicQuantizeLinear", [x], {}, 3)
        x = self.op("Cast", self.op("MatMulInteger", levels, matrix, x_zero), to=TensorProto.FLOAT)
        return self.op("Mul", x, self.op("Mul", x_step, step))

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
        query, key, value = (self.heads(x, name, heads) for name in names[:3])
        return self.attend(
            query, self.op("Transpose", key, perm=[0, 1, 3, 2]), value, names[3], heads
        )

    def heads(self, x: str, name: str, heads: int) -> str:
        """Projects `x`, and splits the result into (1, heads, tokens, features)."""
        shape = [1, -1, heads, len(self.weights[f"{name}.weight"]) // heads]
        return self.op(
            "Transpose", self.op("Reshape", self.linear(x, name), shape), perm=[0, 2, 1, 3]
        )

    def attend(
        self, query: str, key: str, value: str, name: str, heads: int, bias: str | None = None
    ) -> str:
        """`key` is (1, heads, features, tokens), and `name` is that of the output projection."""
        width = len(self.weights[f"{name}.weight"])
        scores = self.op("Mul", self.op("MatMul", query, key), (width // heads) ** -0.5)
        scores = self.op("Add", scores, bias) if bias else scores
        mixed = self.op("MatMul", self.op("Softmax", scores), value)
        mixed = self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [1, -1, width])
        return self.linear(mixed, name)

    def finish(self, input_shape: Sequence[int], output: str) -> bytes:
        """Returns the ONNX file of a graph that turns `INPUT` into one vector."""
        return self.serialise({INPUT: (np.float32, input_shape)}, {output: [1, "features"]})

    def serialise(
        self, inputs: Mapping[str, tuple[type, Shape]], outputs: Mapping[str, Shape]
    ) -> bytes:
        """Returns the ONNX file. Each input has a type and a shape. Outputs are float32."""
        graph = helper.make_graph(
            self._nodes,
            "backbone",
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(np.dtype(t)), s)
                for n, (t, s) in inputs.items()
            ],
            [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in outputs.items()],
            self._constants,
        )
        domains = sorted({node.domain for node in self._nodes})
        opsets = [helper.make_opsetid(domain, 1 if domain else _OPSET) for domain in domains]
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
