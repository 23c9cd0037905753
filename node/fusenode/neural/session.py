"""Opens an ONNX graph for inference."""

from typing import Any

# Each comes with its own build of ONNX Runtime. TensorRT is left out, as it compiles for minutes.
_ACCELERATORS = ("CUDA", "MIGraphX", "ROCM", "OpenVINO", "CoreML", "Dml")


def accelerators() -> list[str]:
    """Returns the execution providers other than the CPU that are installed, best first."""
    import onnxruntime

    providers = (f"{name}ExecutionProvider" for name in _ACCELERATORS)
    return [each for each in providers if each in onnxruntime.get_available_providers()]


def open_session(graph: bytes, threads: int = 1, *, accelerated: bool = False) -> Any:
    """Returns an `onnxruntime.InferenceSession` whose threads sleep while they have no work.

    An `accelerated` one runs on the CPU only what no accelerator can. ONNX Runtime's errors have no
    base class other than Exception.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    providers = [*(accelerators() if accelerated else ()), "CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(graph, options, providers)
    session._model_bytes = None  # it would keep the whole file, in case the provider is changed
    return session
