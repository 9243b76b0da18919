"""Agents, and the functions that register a memory, a faculty of GEM or a whole agent. See docs/guides/plugins.md."""

from gemjax.agents.gem import GEM
from gemjax.agents.gem.faculty import Faculty, Inputs
from gemjax.agents.interface import Agent, Appraisal, Decision, Percept, Segment, Unrolled, following
from gemjax.agents.registry import AGENTS, register, register_cell, register_faculty, register_memory

__all__ = [
    "AGENTS",
    "GEM",
    "Agent",
    "Appraisal",
    "Decision",
    "Faculty",
    "Inputs",
    "Percept",
    "Segment",
    "Unrolled",
    "following",
    "register",
    "register_cell",
    "register_faculty",
    "register_memory",
]
