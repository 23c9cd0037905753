"""Writes a MobileNetV3 as ONNX layers, from weights with timm's names."""

from itertools import count, takewhile

from fusenode.recognizers.pretrained.graph import Graph

# For each stage: its first block's stride, and its activation.
MOBILENET_STAGES = {
    "mobilenetv3_small_100": [(2, "Relu")] * 2 + [(s, "HardSwish") for s in (2, 1, 2)],
    "mobilenetv3_large_100": [(s, "Relu") for s in (1, 2, 2)]
    + [(s, "HardSwish") for s in (2, 1, 2)],
}


def mobilenet_stages(graph: Graph, x: str, stages: list[tuple[int, str]]) -> list[str]:
    """Adds the stem and the `stages` to a normalised RGB picture. Returns each stage's output."""
    x = graph.op("HardSwish", graph.batch_norm(graph.convolution(x, "conv_stem", 2), "bn1"))
    outputs = []
    for stage, (stride, activation) in enumerate(stages):
        names = (f"blocks.{stage}.{n}" for n in count())
        for n, block in enumerate(takewhile(lambda b: f"{b}.bn1.bias" in graph.weights, names)):
            x = _inverted_residual(graph, x, block, 1 if n else stride, activation)
        outputs.append(x)
    return outputs


def _inverted_residual(graph: Graph, x: str, block: str, stride: int, activation: str) -> str:
    expands = f"{block}.conv_pwl.weight" in graph.weights
    layers = ["conv_pw", "conv_dw", "conv_pwl"] if expands else ["conv_dw", "conv_pw"]
    y = x
    for number, layer in enumerate(layers, 1):
        y = graph.convolution(y, f"{block}.{layer}", stride if layer == "conv_dw" else 1)
        y = graph.batch_norm(y, f"{block}.bn{number}")
        if number < len(layers):
            y = graph.op(activation, y)
        if layer == "conv_dw" and f"{block}.se.conv_reduce.weight" in graph.weights:
            gate = graph.convolution(graph.op("GlobalAveragePool", y), f"{block}.se.conv_reduce")
            gate = graph.convolution(graph.op("Relu", gate), f"{block}.se.conv_expand")
            y = graph.op("Mul", y, graph.op("HardSigmoid", gate, alpha=1 / 6))
    inputs = graph.weights[f"{block}.conv_pw.weight"].shape[1]
    outputs = len(graph.weights[f"{block}.{layers[-1]}.weight"])
    return graph.op("Add", x, y) if stride == 1 and inputs == outputs else y
