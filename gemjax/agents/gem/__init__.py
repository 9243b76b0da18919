"""GEM, the agent made of faculties, a world model, a planner and a controller. See docs/explanation/gem.md."""

from gemjax.agents.gem.agent import GEM

__all__ = ["GEM"]
