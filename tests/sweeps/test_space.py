"""Rounding and quantising ranges."""

import math

from hypothesis import given
from hypothesis import strategies as st

from gemjax.sweeps.space import RangeParameter, quantise_range


@st.composite
def draw_range(draw):
    low = draw(st.floats(1e-8, 1e6))
    ratio = draw(st.floats(1.001, 1e6))
    return RangeParameter(low, low * ratio, is_logarithmic=draw(st.booleans()), step=None)


@given(draw_range(), st.floats(0, 1))
def test_rounded_value_is_in_range_and_within_thousandth_of_width(parameter, fraction):
    width = parameter.high - parameter.low
    value = parameter.low + fraction * width
    rounded = parameter.round_value(value)
    assert parameter.low <= rounded <= parameter.high
    assert abs(rounded - value) <= width / 1000


@given(draw_range(), st.integers(3, 500))
def test_quantised_range_has_one_distinct_value_per_step(parameter, step_count):
    quantised = quantise_range(parameter, (parameter.high - parameter.low) / step_count)
    assert len(set(quantised.values)) == quantised.value_count
    assert math.isclose(quantised.value_count, step_count, abs_tol=1)
