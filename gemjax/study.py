"""Analyses of recordings and evaluations, and their figures. See docs/guides/analysis.md."""

import lazy_loader

# study.pyi lists the public names. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub("gemjax", __file__)
