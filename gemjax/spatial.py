"""Spatial cells, the learned path integrator, arenas and their analyses. See docs/explanation/spatial-cognition.md."""

import lazy_loader

# spatial.pyi lists the public names. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub("gemjax", __file__)
