"""GEM's cognitive map: localisation, goal memory and a graph of places. See docs/explanation/spatial-cognition.md."""

from gemjax.agents.gem.faculties.space.faculty import SpaceFaculty, SpaceOutput

__all__ = ["SpaceFaculty", "SpaceOutput"]
