"""The components of the motivation faculty, and the analyses of it. See docs/explanation/motivation.md."""

import lazy_loader

# motivation.pyi lists the public names. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub("gemjax", __file__)
