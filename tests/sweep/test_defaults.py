"""A setting that a user's YAML file lacks takes the value in the built-in file of its class."""

import pytest
from sweeping import records, refused, succeeded

import bandit_sweep
from bandit_sweep.agents.linucb import LinUCB
from bandit_sweep.api.run import compose
from bandit_sweep.config.defaults import with_defaults
from bandit_sweep.config.keys import settings_in
from bandit_sweep.config.paths import CONF
from bandit_sweep.core.settings import Positive, settings
from bandit_sweep.models.mlp import MLP

MODULE = """
from bandit_sweep.agents.npr import NPR

class Own(NPR): ...
"""


def write(lab, **files):
    for name, text in files.items():
        path = lab / "conf" / f"{name.replace('_', '/', 1)}.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)


def test_files_that_name_only_their_classes_play_as_the_built_in_ones(sweep, lab):
    write(
        lab,
        agent_bare="_target_: bandit_sweep.agents.fastcb.FastCB",
        env_bare="_target_: bandit_sweep.envs.noisy.Noisy",
        model_bare="_target_: bandit_sweep.models.mlp.MLP",
        update_bare="_target_: bandit_sweep.models.training.Training",
    )
    succeeded(sweep("agent=bare", "env=bare", "model=bare", "update=bare", "rounds=5"))
    succeeded(sweep("agent=fastcb", "env=noisy", "rounds=5"))
    bare, built_in = (record["settings"] for _, record in sorted(records(lab / "out").items()))
    assert bare == built_in and (bare["model.width"], bare["update.loss"]) == (64, "log")


def test_a_files_own_preferences_replace_its_classes():
    node = {"_target_": "bandit_sweep.agents.fastcb.FastCB", "prefers": {}}
    assert with_defaults("agent", node)["prefers"] == {}


def test_a_subclass_takes_its_bases_settings_which_can_be_swept(sweep, lab):
    (lab / "conf" / "own.py").write_text(MODULE)
    write(lab, agent_own="_target_: own.Own")
    succeeded(sweep("agent=own", "rounds=2"))
    succeeded(sweep("agent=own", "rounds=2", "agent.sigma=0.2,0.3"))
    sigmas = {record["settings"]["agent.sigma"] for record in records(lab / "out").values()}
    assert sigmas == {compose({"agent": "npr"}, {})["agent"]["sigma"], 0.2, 0.3}


def test_a_setting_on_which_the_built_in_files_differ_is_required(sweep, lab):
    write(lab, env_bare="_target_: bandit_sweep.envs.published.Classification\nhorizon: 5\ncoding: integer")
    assert "is required" in refused(sweep("agent=uniform", "env=bare"))


def test_run_fills_in_a_subclass_too():
    class Own(LinUCB): ...

    own, built_in = (bandit_sweep.run(agent, rounds=40).rounds["arm"] for agent in (Own, "linucb"))
    assert own.equals(built_in)
    assert compose({"agent": "npr", "model": MLP}, {})["model"]["width"] == 32  # as NPR prefers


def test_a_default_that_a_subclass_declares_is_its_own():
    @settings
    class Own(LinUCB):
        lam: Positive = 7.0

    assert {"alpha", "lam"} & with_defaults("agent", {"_target_": Own}).keys() == {"alpha"}


@pytest.mark.parametrize("group", ["agent", "env", "model", "update"])
def test_every_built_in_file_is_found_by_its_class(group):
    """A file whose `_target_` line is written otherwise would give no defaults."""
    for file in (CONF / group).glob("*.yaml"):
        node = compose({group: file.stem}, {})[group]
        if settings_in(node):
            assert len(with_defaults(group, {"_target_": node["_target_"]})) > 1, file.name
