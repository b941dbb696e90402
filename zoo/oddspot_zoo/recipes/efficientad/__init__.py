"""EfficientAD (Batzner, Heckler and König), with or without attenuation decomposition, in PyTorch."""
