"""Good images in, one checked model file out: the path that every recipe takes. Start with `steps.py`."""
