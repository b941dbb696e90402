"""Train detectors, and keep them in catalogues."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that `oddspot --help` stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
