"""Time cells and their associations, for use in any JAX or Flax model. See docs/explanation/timeline.md."""

from gemjax.memory.associations import Associations
from gemjax.memory.timeline import Timeline

__all__ = ["Associations", "Timeline"]
