"""gemjax: a JAX trainer for brain-inspired working-memory agents. docs/reference/api.md lists its public names."""

import lazy_loader

__version__ = "0.1.0"
# __init__.pyi lists the public names. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
