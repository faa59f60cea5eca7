"""Learned stain augmentation for H&E pathology images."""

import lazy_loader

# Each name in `__init__.pyi` is imported at first use, so the command line and tiling workers start without PyTorch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
