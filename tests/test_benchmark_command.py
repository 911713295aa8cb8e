import json

import pytest
from click.testing import CliRunner

from benchmarks import midi, scale
from benchmarks.__main__ import command
from benchmarks.measuring import Measurement, Timing


def test_ratios_and_memory_are_printed_though_another_feature_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("SEER_CACHE_DIR", "")  # the command sets it, and this puts it back
    measurement = Measurement("work", Timing(2.0, 100.4), "peer", Timing(5.0))
    monkeypatch.setattr(scale, "measure", lambda workload: [measurement] if workload.plays.exists() else [])
    monkeypatch.setattr(midi, "measure", lambda workload: 1 / 0)
    done = CliRunner().invoke(command, ["midi", "scale", "--root", str(tmp_path), "--format", "json"])
    (row,) = json.loads(done.stdout)
    assert (row["workload"], row["ratio"], row["peak_mb"]) == ("demo", pytest.approx(2.5), 100)
    assert done.exit_code == 1
