"""A setting is a file because of its type, never because of its name."""

from sweeping import records, statuses, succeeded

ROUTER = """
from pathlib import Path

from bandit_sweep import Agent


class Router(Agent):
    def __init__(self, path, items):
        assert (path, Path(items).read_text()) == ("shortest", "mine")

    def select(self, context):
        return 0

    def update(self, context, arm, reward):
        pass
"""


def test_paths_lead_where_they_did_when_resumed_from_elsewhere(sweep, command, lab, tmp_path):
    (lab / "router.py").write_text(ROUTER)
    (lab / "conf" / "agent" / "router.yaml").write_text(
        "{_target_: router.Router, path: shortest, items: a.txt}"
    )
    (lab / "table.csv").write_text("x,y\n" + "1,a\n2,b\n3,a\n3,b\n" * 5)
    assert sweep("agent=router", "env=table", "env.path=table.csv", "env.label=y").wait().returncode == 1

    (lab / "a.txt").write_text("mine")
    succeeded(command("resume", lab / "out", "retry=true", cwd=tmp_path))
    assert statuses(lab / "out") == {"finished": 1}
    (record,) = records(lab / "out").values()
    assert record["config"]["agent"]["path"] == record["settings"]["agent.path"] == "shortest"
    assert record["config"]["env"]["path"] == str(lab / "table.csv")
