"""ONNX Runtime's sessions. As a program, it runs graphs for the process that started it: see `sandbox`."""

from __future__ import annotations

import os
import pickle
import queue
import sys
import threading
from typing import Any

import numpy as np
import onnxruntime
import safetensors.numpy

FAULT = "fault"


def start_session(graph: bytes, threads: int = 1, arena: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    options.enable_cpu_mem_arena = arena
    options.add_session_config_entry("session.load_model_format", "ONNX")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # That one would move the pooling after a float convolution to 8 bits, where it is 30 times as slow.
    unwanted = ["QDQPropagationTransformer"]
    return onnxruntime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], enable_fallback=False, disabled_optimizers=unwanted
    )


def _serve() -> None:
    """Requests are pickles. Answers are arrays alone, since a graph has had its chance at this process."""
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # the other process has gone, perhaps in the middle of an endless loop here

    threading.Thread(target=listen, daemon=True).start()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    answer, session = os.getpid().to_bytes(8), None
    while True:
        answers.writelines([len(answer).to_bytes(8), answer])
        answers.flush()
        graph, names, inputs = requests.get()
        try:
            if graph is not None:
                session = None  # first, to free its weights
                session = start_session(graph, int(limit) if limit.isdecimal() else 0, arena=False)
            assert session is not None
            outputs = zip(names, session.run(names, inputs), strict=True)
            answer = safetensors.numpy.save({f".{name}": np.asarray(a, order="C") for name, a in outputs})
        except Exception as error:  # ONNX Runtime's errors have no common base
            answer = safetensors.numpy.save({FAULT: np.frombuffer(str(error).encode(), np.uint8)})


if __name__ == "__main__":
    _serve()
