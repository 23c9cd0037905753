"""Opens an ONNX graph for inference on the CPU."""

from typing import Any


def open_session(graph: bytes, threads: int = 1) -> Any:
    """Returns an `onnxruntime.InferenceSession` whose threads sleep while they have no work.

    ONNX Runtime's errors have no base class other than Exception.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    session._model_bytes = None  # it would keep the whole file, in case the provider is changed
    return session
