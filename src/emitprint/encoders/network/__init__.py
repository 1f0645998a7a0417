"""Running an ONNX graph that may come from anywhere: what it may hold, what it costs, and the run itself."""

EMBEDDING = "embedding"  # the output that every network gives
