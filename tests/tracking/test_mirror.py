"""What a job tells its relay about a large pack, whose lanes differ in their settings."""

import dataclasses
from collections import Counter

from bandit_sweep.results.folder import Folder
from bandit_sweep.tracking.mirror import STREAMS, Mirror
from bandit_sweep.tracking.payload import Payloads
from benchmarks._made_up import PENDING, MadeUpSweep, live_run


def test_a_large_pack_streams_the_first_seeds_of_every_variant_and_all_its_failures(tmp_path, monkeypatch):
    with MadeUpSweep(tmp_path) as sweep:
        for alpha in range(8):
            sweep.add("a", [PENDING] * 40, settings={"agent.alpha": alpha})
    payloads, sent = Payloads(Folder(tmp_path)), []
    pack = dataclasses.replace(payloads.packs[0], runs=[run for one in payloads.packs for run in one.runs])
    plan = dataclasses.replace(payloads.plans[0], options={"wandb": {"mode": "online"}})
    monkeypatch.setattr(Mirror, "start", lambda self: setattr(self, "_payloads", payloads))
    monkeypatch.setattr(Mirror, "_send", lambda _, update: sent.append(update))
    mirror = Mirror(Folder(tmp_path), plan)
    mirror.begin(pack, [*range(320)])

    outcomes = [(live_run(lane, rounds=10), "diverged" if lane == 319 else None) for lane in range(320)]
    mirror.stream(10, lambda: outcomes)
    failed, *running = sent
    assert (failed.identity["name"], failed.summary["error"]) == ("a agent.alpha=7 toy seed=39", "diverged")
    configs = [update.identity["config"] for update in running]
    assert Counter(config["variant"] for config in configs) == {
        f"a agent.alpha={alpha}": STREAMS // 8 for alpha in range(8)
    }
    lanes = [40 * config["settings"]["agent"]["alpha"] + config["seed"] for config in configs]
    assert [round(update.history[-1]["regret"]) for update in running] == lanes

    sent.clear()
    mirror.end("it was stopped")
    assert [(update.run, update.status) for update in sent] == [(one.run, "interrupted") for one in running]
