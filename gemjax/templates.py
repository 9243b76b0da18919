"""Prediction templates, for use on any stream of events. See docs/explanation/prediction-templates.md."""

from gemjax.memory.pool import Pool, Rules
from gemjax.memory.templates import Reading, Template, Templates, read

__all__ = ["Pool", "Reading", "Rules", "Template", "Templates", "read"]
