"""The estimate of time left."""

from types import SimpleNamespace

from bandit_sweep.commands import progress


def test_a_slow_start_is_no_part_of_the_pace(monkeypatch):
    now = SimpleNamespace(seconds=0, share=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    monkeypatch.setattr(progress.SweepProgress, "_measure", lambda _: (now.share, 0))
    gauge = progress.SweepProgress(None, [])
    now.seconds, now.share = 60, 0.0001  # still compiling
    assert "left" not in gauge.read()[1]
    now.seconds, now.share = 65, 0.2501
    assert gauge.read()[1].endswith("about 0:00:15 left")
