"""`export`: other frameworks' models to ONNX or OpenVINO IR, as they are or wrapped as detectors."""
