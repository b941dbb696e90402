"""Build ONNX graphs: node by node, or by tracing NumPy code. Nothing here knows what a detector is."""
