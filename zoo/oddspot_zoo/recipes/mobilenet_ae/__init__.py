"""The MobileNetV2 autoencoder of "Ultra-Lightweight Fast Anomaly Detectors for Industrial Applications", in Keras."""
