"""From overrides, experiments and tuning grids to configs."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from bandit_sweep.config.keys import flat, patched
from bandit_sweep.config.paths import CONF
from bandit_sweep.errors import InputError
from bandit_sweep.sweep.compose.composer import composing
from bandit_sweep.sweep.compose.expand import Expander
from bandit_sweep.sweep.compose.grids import read_command_line, read_grids
from bandit_sweep.sweep.compose.group_configs import GroupConfigs

FILES = {
    "agent/a": """
        _target_: x.A
        alpha: 1
        shared: 1
        prefers: {model: {width: 3, hidden_layers: 5}, update: {batch_size: null}}
        grid: {agent.alpha: [1, 2], update.lr: [0.1, 0.2, 0.3], model.init_scale: [7]}
        space:
          agent.alpha: tag(log, interval(0.01, 3))
          update.steps: int(interval(1, 8))
          update.optimizer: [adam, sgd]
    """,
    "agent/b": "{_target_: x.B, beta: 1, shared: 1}",
    "agent/c": "{_target_: x.C, shared: 1}",
    "agent/plain": "{_target_: x.C, space: {}}",
    "agent/bad_space": "{_target_: x.A, alpha: 1, space: {agent.alpha: 3}}",
    "agent/backwards": "{_target_: x.A, alpha: 1, space: {agent.alpha: 'interval(3, 1)'}}",
    "agent/misspelt": "{_target_: x.A, alpha: 1, space: {agent.alhpa: 'interval(1, 3)'}}",
    "agent/cheat": "{_target_: x.A, space: {env.shuffle: [true, false]}}",
    "agent/bad_grid": "{_target_: x.A, grid: {update.rl: [1]}}",
    "agent/bad_wish": "{_target_: x.A, prefers: {model: {widht: 1}}}",
    "env/e": "{_target_: x.E, path: null, label: null, prefers: {model: {width: 4}}}",
    "env/f": "{_target_: x.F}",
    "experiment/two": """
        # @package _global_
        rounds: 50
        model: {width: 9}
        grids:
          - {agent: [a, b], env: [e, f], seed: range(3), agent.alpha: [5, 6], agent.shared: 8}
          - {agent: b, env: f, seed: [7], agent.beta: 2, rounds: 70}
    """,
    "experiment/stock": """
        # @package _global_
        hydra:
          sweeper:
            params: {agent: "a,b", seed: range(2)}
    """,
    "experiment/search": """
        # @package _global_
        grids:
          - {agent: b, tune: true, agent.beta: "tag(log, interval(1, 9))"}
          - {agent: c}
    """,
    "experiment/typo": "# @package _global_\ngrids: [{agent: [a, b], agent.alhpa: [1, 2]}]",
    "experiment/shapeless": "# @package _global_\ngrids: {agent: a}",
    "experiment/text": r"""
        # @package _global_
        grids: [{env: e, env.label: ['a,b', 'range(3)', '\${x}', [p, q]]}]
    """,
}


@pytest.fixture(scope="module")
def expand(tmp_path_factory):
    conf = tmp_path_factory.mktemp("conf")
    for name, text in FILES.items():
        (conf / name).parent.mkdir(exist_ok=True)
        (conf / f"{name}.yaml").write_text(textwrap.dedent(text).strip())

    def expand(line, *keys):
        """For each config, the values of `keys`."""
        with composing([conf]) as composer:
            typed = read_command_line(composer, line.split())
            grids = read_grids(composer, composer.compose(typed.shared), typed.axes)
            variants = Expander(composer, typed).expand(grids, typed.axes)
        rows = [dict(flat(v.config)) | v.choices | {"seed": v.seeds, "tuned": v.tuned} for v in variants]
        return [tuple(row.get(key, "-") for key in keys) for row in rows]

    return expand


@pytest.mark.parametrize(
    ("line", "width"),
    [
        ("agent=b env=f", 16),
        ("agent=a env=f", 3),
        ("agent=a env=e", 4),
        ("agent=a env=e model=riquelme", 50),
        ("agent=a env=e +experiment=two agent.alpha=1", 9),
        ("agent=a env=e +experiment=two agent.alpha=1 model.width=2", 2),
        ("agent=a env=e env.prefers.model.width=6", 6),
    ],
)
def test_which_default_wins(expand, line, width):
    assert expand(line, "model.width") == [(width,)]


def test_preferences_combine_and_may_be_null(expand):
    assert expand("agent=a env=e", "model.hidden_layers", "update.batch_size") == [(5, None)]


def test_a_key_applies_to_the_agents_that_have_it(expand):
    assert expand("agent=a,b agent.alpha=2,3", "agent", "agent.alpha") == [("a", 2), ("a", 3), ("b", "-")]
    assert expand("agent=a,b agent.beta=2", "agent", "agent.beta") == [("a", "-"), ("b", 2)]


def test_tuning_expands_each_agent_over_its_own_grid(expand):
    rows = expand("agent=a,b tune=true", "agent", "agent.alpha", "update.lr")
    assert rows[:-1] == [("a", alpha, lr) for alpha in (1, 2) for lr in (0.1, 0.2, 0.3)]
    assert rows[-1][0] == "b"


def test_a_key_that_is_given_or_that_the_preset_lacks_leaves_the_grid(expand):
    rows = expand("agent=a tune=true update.lr=0.5 model=resnet", "agent.alpha", "update.lr", "tuned")
    assert rows == [(1, 0.5, ["agent.alpha"]), (2, 0.5, ["agent.alpha"])]


def test_trials_come_from_the_space_and_the_command_line(expand):
    keys = ("agent", "agent.alpha", "update.steps", "update.optimizer")
    *rows, plain = expand("agent=a,plain tune=true trials=8", *keys)
    assert len(rows) == 8 and plain[0] == "plain"
    assert sorted(steps for _, _, steps, _ in rows) == [*range(1, 9)]
    assert sorted(optimizer for *_, optimizer in rows) == ["adam"] * 4 + ["sgd"] * 4
    assert all(0.01 < alpha < 3 for _, alpha, *_ in rows)

    line = "agent=a tune=true trials=8 agent.alpha=interval(5,6) update.steps=2,3"
    rows = expand(line, "agent.alpha", "update.steps", "tuned")
    assert len(rows) == 16 and all(5 < alpha < 6 and steps in (2, 3) for alpha, steps, _ in rows)
    assert rows[0][2] == ["update.optimizer", "agent.alpha"]


def test_an_experiment_may_search_for_some_of_its_agents(expand):
    assert expand("+experiment=search trials=3", "agent") == [("b",)] * 3 + [("c",)]


def test_an_experiment_is_the_union_of_its_grids(expand):
    assert expand("+experiment=two", "agent", "env", "agent.alpha", "seed", "rounds") == [
        *(("a", env, alpha, [0, 1, 2], 50) for env in "ef" for alpha in (5, 6)),
        *(("b", env, "-", [0, 1, 2], 50) for env in "ef"),
        ("b", "f", "-", [7], 70),
    ]


def test_the_command_line_cuts_an_experiment_down(expand):
    keys = ("agent", "env", "seed", "rounds")
    assert expand("+experiment=two agent=b env=e seed=4 rounds=9", *keys) == [("b", "e", [4], 9)]
    assert expand("+experiment=two agent=a env=f", *keys) == [("a", "f", [0, 1, 2], 50)] * 2


def test_a_newcomer_takes_the_agents_place_without_their_settings(expand):
    assert expand("+experiment=two agent=c env=e", "agent", "agent.shared", "rounds") == [("c", 1, 50)]


def test_hydras_own_way_to_write_a_sweep_works(expand):
    assert expand("+experiment=stock", "agent", "seed") == [("a", [0, 1]), ("b", [0, 1])]


def test_a_grids_values_are_literal(expand):
    assert expand("+experiment=text", "env.label") == [("a,b",), ("range(3)",), ("${x}",), (["p", "q"],)]


@pytest.mark.parametrize(
    ("sweep", "values"),
    [
        ("sort(range(1.3,0,-0.5))", [0.3, 0.8, 1.3]),
        ("sort(range(10,0,-3))", [1, 4, 7, 10]),
        ("sort(sweep=range(0,10,4),reverse=true)", [8, 4, 0]),
        ("tag(log,float(sort(range(5,0,-2))))", [1.0, 3.0, 5.0]),
        ("sort(sort(range(0,1,0.4),reverse=true))", [0.0, 0.4, 0.8]),
        ("sort(range(1,4))", [1, 2, 3]),
        ("sort(3,1,2)", [1, 2, 3]),
        ("shuffle(range(6))", [0, 1, 2, 3, 4, 5]),
        ("range(0,0.9,0.3)", [0.0, 0.3, 0.6]),
    ],
)
def test_a_range_has_the_values_that_it_says(expand, sweep, values):
    assert repr(expand(f"agent=b agent.beta={sweep}", "agent.beta")) == repr([(value,) for value in values])


def test_interpolations_see_the_swept_values(expand):
    rows = expand(
        "agent=b agent.beta=${model.width} agent.shared=${seed} model.width=5,6 seed=1,2",
        "agent.beta",
        "agent.shared",
        "seed",
    )
    assert rows == [(width, seed, [seed]) for width in (5, 6) for seed in (1, 2)]


def test_hydras_interpolations_see_each_runs_own_choices(expand):
    assert expand("agent=b,c agent.shared=${hydra:runtime.choices.agent}", "agent.shared") == [("b",), ("c",)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("+experiment=typo", "agent.alhpa=1,2: no such key; did you mean agent.alpha"),
        ("+experiment=typo env=f seed=1", "agent.alhpa"),
        ("+experiment=shapeless", "grids should be a list"),
        ("agent=bad_grid tune=true", "`grid:` of agent=bad_grid, update.rl: no such key"),
        ("agent=a trials=4", "trials=4: add tune=true"),
        ("agent=a tune=true trials=0", "from 1 to 4,096"),
        ("agent=a tune=true trials=true", "from 1 to 4,096"),
        ("agent=a tune=true trials=4,8", "takes one value"),
        ("agent=a,b tune=true trials=4", "agent=b has no `space:`"),
        ("agent=a tune=true agent.alpha=interval(1,2)", "needs tune=true and trials=N"),
        ("agent=a agent.alpha=interval(2,1)", "the lower one first"),
        ("agent=a agent.alpha=interval(1,inf)", "two finite ends"),
        ("agent=a agent.alpha=tag(log,interval(0,1))", "must start above 0"),
        ("agent=a agent.alpha=tag(lgo,interval(1,2))", "not lgo"),
        ("agent=a agent.alhpa=interval(1,2)", "did you mean agent.alpha"),
        ("tune=true trials=4 rounds=int(interval(1,9))", "only settings of agent, model and update"),
        (
            "agent=bad_space tune=true trials=4",
            "`space:` of agent=bad_space, agent.alpha: 3 should be a range",
        ),
        ("agent=backwards tune=true trials=4", "`space:` of agent=backwards, .* the lower one first"),
        ("agent=misspelt tune=true trials=4", "`space:` of agent=misspelt, agent.alhpa: no such key"),
        ("agent=cheat tune=true trials=4", "only settings of agent, model and update"),
        ("agent=bad_wish", "`prefers:` of agent=bad_wish, model.widht: no such key"),
        ("agent=a,b agent.gamma=1", "agent.gamma=1: no such key; choose from agent.alpha, agent.beta"),
        ("seed=range(2000) model.width=range(2000)", "over 1,000,000 runs"),
        ("seed=range(0)", "between 1 and"),
        ("seed=range(0,5,0)", "a step other than 0"),
        ("model.width=range(0,inf)", "finite"),
        ("seed=shuffle(range(1000000000000))", "between 1 and"),
        ("seed=sort(range(1000000000000,0,-1))", "between 1 and"),
        ("seed=1,range(5)", "either a,b,c or range"),
        ("agent=glob(z*)", "matches no choice"),
        ("~agent", "agent is missing"),
    ],
)
def test_mistakes_are_refused(expand, line, message):
    with pytest.raises(InputError, match=message):
        expand(line)


def test_built_in_agents_and_environments_may_be_composed_apart(tmp_path):
    for path in [*CONF.glob("agent/*.yaml"), *CONF.glob("env/*.yaml")]:
        assert "@" not in path.read_text()  # no package but its own
        assert all(
            isinstance(name, str) and "/" not in name for name in OmegaConf.load(path).get("defaults", [])
        )
    for path in CONF.glob("experiment/*.yaml"):
        assert "${" not in str(OmegaConf.to_container(OmegaConf.load(path)).get("defaults"))
    with composing([]) as composer:
        apart = GroupConfigs(composer, []).get(("agent=npr", "env=web10k"))
    with composing([tmp_path]) as composer:
        together = GroupConfigs(composer, []).get(("agent=npr", "env=web10k"))
    assert (apart.choices, apart.config) == (together.choices, together.config)


NAMES = st.sampled_from("abc")
TREES = st.dictionaries(
    NAMES, st.recursive(st.integers(), lambda inner: st.dictionaries(NAMES, inner), max_leaves=5)
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(TREES, st.lists(NAMES, min_size=1, max_size=3).map(".".join), st.integers() | TREES)
def test_patching_agrees_with_omegaconf_and_leaves_its_input_alone(tree, key, value):
    expected = OmegaConf.create(tree)
    before = OmegaConf.to_container(expected)
    OmegaConf.update(expected, key, value, merge=True)
    assert patched(tree, key, value) == OmegaConf.to_container(expected)
    assert tree == before
