"""The table of state fields that format 10 renamed."""

import dataclasses

import pytest
from flax import struct

from gemjax.runs.field_renames import FORMAT_9_FIELD_NAMES, map_format_9_names
from gemjax.training.normaliser import ObservationMoments

for_each_state_class = pytest.mark.parametrize("state_class", FORMAT_9_FIELD_NAMES, ids=lambda cls: cls.__name__)


class PluginState(struct.PyTreeNode):
    batch_count: int
    moments: ObservationMoments


def list_field_names(state_class):
    return [field.name for field in dataclasses.fields(state_class)]


@for_each_state_class
def test_each_entry_names_an_existing_field(state_class):
    assert set(FORMAT_9_FIELD_NAMES[state_class]) <= set(list_field_names(state_class))


@for_each_state_class
def test_format_9_names_are_unique(state_class):
    renames = FORMAT_9_FIELD_NAMES[state_class]
    format_9_names = [renames.get(name, name) for name in list_field_names(state_class)]
    assert len(set(format_9_names)) == len(format_9_names)


def test_field_is_renamed_only_in_its_own_class():
    state = PluginState(batch_count=0, moments=ObservationMoments(batch_count=0, mean=0, variance=0))
    assert map_format_9_names(state) == {
        "batch_count": "batch_count",
        "moments.batches": "moments.batch_count",
        "moments.mean": "moments.mean",
        "moments.variance": "moments.variance",
    }
