"""What runs a network: OpenVINO on CPUs, PyTorch on GPUs."""

import hashlib
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pinprick.core.arrays import Engine, Floats
from pinprick.core.cache import cache_folder
from pinprick.core.card import Card
from pinprick.core.errors import PinprickError, file_error, require
from pinprick.io.files import write_bytes
from pinprick.io.model_folder import GRAPH_FILE, model_file

PRECISIONS = ("auto", "bf16", "f32")


def open_engine(
    folder: Path, card: Card, device: str = "cpu", precision: str = "auto", threads: int | None = None
) -> Engine:
    if precision not in PRECISIONS:
        raise PinprickError(f"precision is one of {', '.join(PRECISIONS)}, not {precision!r}")
    precision = "f32" if card.needs_float32 else precision
    if device == "cpu":
        return OpenVinoEngine(model_file(folder, GRAPH_FILE), precision, threads)
    require("torch", "safetensors")
    from pinprick.nn.weights import load_network
    from pinprick.runtime.torch_engine import TorchEngine

    return TorchEngine(load_network(folder, card), device, precision)


@cache
def import_openvino() -> Any:
    """OpenVINO without its model converter, whose import reports usage and writes to the user's home."""
    converter = "openvino.tools.ovc"
    if "openvino" not in sys.modules:
        sys.modules[converter] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        if sys.modules.get(converter) is None:
            sys.modules.pop(converter, None)
    return openvino


class OpenVinoEngine:
    """Compiled once for all input sizes, so that a new size costs no new compilation."""

    def __init__(self, graph: Path, precision: str = "auto", threads: int | None = None) -> None:
        content = graph.read_bytes()
        if b"location" in content:  # the key by which ONNX names another file
            raise file_error(graph, "refers to data in other files, which a model may not do")
        core = import_openvino().Core()
        has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.precision = "bf16" if has_bf16 and precision != "f32" else "f32"
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": self.precision,
            "INFERENCE_NUM_THREADS": threads or 0,
            "ENABLE_CPU_PINNING": False,
        }
        device = core.get_property("CPU", "FULL_DEVICE_NAME")
        key = hashlib.sha256(content + repr((settings, device, import_openvino().__version__)).encode())
        cached = cache_folder() / "compiled" / f"{key.hexdigest()[:32]}.blob"
        try:
            compiled = core.import_model(cached.read_bytes(), "CPU", settings)
        except (OSError, RuntimeError):
            try:
                compiled = core.compile_model(core.read_model(content), "CPU", settings)
            except RuntimeError:
                raise file_error(graph, "not an ONNX graph that can be run") from None
            with suppress(OSError):  # a read-only home only costs time
                write_bytes(cached, compiled.export_model().getvalue())
        self._request = compiled.create_infer_request()
        self._lock = threading.Lock()

    def __call__(self, batch: Floats) -> Floats:
        with self._lock:
            return np.asarray(self._request.infer(np.ascontiguousarray(batch, np.float32), share_inputs=True)[0])
