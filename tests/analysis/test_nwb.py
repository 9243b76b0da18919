"""The protection of an NWB file that the user has modified."""

import pynwb
import pytest
from analysed_runs import TWO_MEMBER_GRU_PATH

import gemjax


@pytest.mark.long
def test_nwb_file_with_user_analysis_is_not_replaced(tmp_path):
    path = tmp_path / "trials.nwb"
    gemjax.record(TWO_MEMBER_GRU_PATH, episodes=2, out=path)
    with pynwb.NWBHDF5IO(path, "r+") as stream:
        nwb_file = stream.read()
        nwb_file.add_analysis(pynwb.TimeSeries(name="decoded", data=[1.0], unit="n/a", rate=1.0))
        stream.write(nwb_file)
    expected_bytes = path.read_bytes()

    with pytest.raises(gemjax.InputError, match=r"trials\.nwb was modified"):
        gemjax.record(TWO_MEMBER_GRU_PATH, episodes=2, out=path)

    assert path.read_bytes() == expected_bytes
