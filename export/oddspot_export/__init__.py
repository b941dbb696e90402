"""Turn a framework's model into a checked, self-describing model file."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, so that `oddspot --help` stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
