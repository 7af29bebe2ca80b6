"""Every live environment that ships with its own data, over generated files in the publishers' formats."""

import gzip
from types import SimpleNamespace

import ncompress
import numpy as np
import pytest
import torch
import yaml

from bandit_sweep.config.build import build_env, target_of
from bandit_sweep.config.paths import CONF
from bandit_sweep.core.lanes import Lanes
from bandit_sweep.data import pmlb
from bandit_sweep.envs.shared.base import BLOCK_ROUNDS, LiveEnvironment
from bandit_sweep.formats import cifar

CONFIGS = {path.stem: yaml.safe_load(path.read_text()) for path in sorted((CONF / "env").glob("*.yaml"))}
LIVE = [
    name
    for name, config in CONFIGS.items()
    if not {"path", "id", "encoder"} & config.keys() and issubclass(target_of("env", config), LiveEnvironment)
]
LAYOUTS = [config["data"] for config in CONFIGS.values() if "columns" in config.get("data", ())]
SMALL = {
    "resnet_reward": {"depth": 8, "width": 2, "epochs": 1, "image_size": 8},
    "pmlb": {"name": "credit_g"},
}


def pytest_generate_tests(metafunc):
    if "live" in metafunc.fixturenames:
        metafunc.parametrize("live", LIVE)


def delimited_bytes(layout, source, rng):
    rows = 300 if "first_row_crc32" in source else source.get("rows", 300)
    categorical = layout.get("categorical", [])
    classes = {other.get("label"): other.get("classes") for other in LAYOUTS if source in other["files"]}
    columns = [
        rng.choice(classes[index], rows)
        if index in classes
        else rng.choice(["a", "b", "c"], rows)
        if categorical == "all" or index in categorical
        else rng.integers(-50, 50, rows)
        for index in range(layout["columns"])
    ]
    separator = " " if layout.get("format") == "spaces" else ","
    lines = ["header"] * layout.get("header", False) + [
        separator.join(row) for row in np.array(columns, str).T
    ]
    pack = {"gz": gzip.compress, "Z": ncompress.compress}.get(source["name"].rpartition(".")[2], bytes)
    return pack("".join(f"{line}\n" for line in lines).encode())


def letor_text(rng):
    queries = np.repeat(np.arange(12), 2 + np.arange(12) % 4)
    features = [" ".join(f"{n}:{rng.integers(9)}" for n in range(1, 137)) for _ in queries]
    return "".join(f"{rng.integers(5)} qid:{query} {x}\n" for query, x in zip(queries, features, strict=True))


def idx_bytes(values):
    header = np.array([0x800 + values.ndim, *values.shape], ">u4")
    return gzip.compress(header.tobytes() + values.astype(np.uint8).tobytes())


@pytest.fixture(scope="session")
def generated_data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("generated"), np.random.default_rng(0)

    def place(name):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        return folder / name

    for layout in LAYOUTS:
        for source in layout["files"]:
            place(source["name"]).write_bytes(delimited_bytes(layout, source, rng))
    np.save(place(CONFIGS["jester"]["data"]["name"]), rng.uniform(-10, 10, (300, 40)))
    place(CONFIGS["web10k"]["data"][0]["name"]).write_text(letor_text(rng))
    place(cifar.BATCHES[0].name).write_bytes(rng.integers(10, size=(40, 3073), dtype=np.uint8).tobytes())
    for name in ("mnist", "fashion_mnist"):
        images, labels = (place(CONFIGS[name]["data"][part]["name"]) for part in ("images", "labels"))
        images.write_bytes(idx_bytes(rng.integers(256, size=(300, 6, 8))))
        labels.write_bytes(idx_bytes(rng.integers(10, size=300)))
    for name in ("credit_g", "car"):
        table = pmlb.manifest()[name]
        cells = np.c_[rng.integers(5, size=(300, table["features"])), rng.choice(table["classes"], 300)]
        np.savetxt(place(f"pmlb/{name}.tsv.gz"), cells, "%d", "\t", header="a header")
    return folder


@pytest.fixture
def configured():
    """Builds an environment from its YAML and some changes."""
    return lambda name, /, **changes: build_env({"env": CONFIGS[name] | SMALL.get(name, {}) | changes})


@pytest.fixture
def make(configured, generated_data, monkeypatch):
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(generated_data))
    return configured


@pytest.fixture
def make_real(configured, real_data, monkeypatch):
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(real_data))
    return configured


def padded(values, offered, arms, filler):
    """`values` [lanes, rounds, some arms, ...] widened to all `arms`, with `filler` where not on offer."""
    wide = values.new_full((*values.shape[:2], arms, *values.shape[3:]), filler)
    wide[:, :, : values.shape[2]][offered] = values[offered]
    return wide


def block_arrays(block, arms):
    steps = [block.contexts(step) for step in range(block.means.shape[1])]
    offered = block.means > -np.inf
    return {
        "x": torch.cat([x if mask is None else padded(x, mask, arms, 0) for x, _, mask in steps], 1),
        "means": padded(block.means, offered, arms, -np.inf),
        "rewards": padded(block.rewards, offered, arms, 0),
        **block.comparators,
    }


@pytest.fixture
def unroll():
    """All of an environment's rounds, as arrays [lanes, rounds, ...]."""

    def unroll(env, rounds, seeds=(0,)):
        arms, block_at = env.problem(rounds).arms, env.open(Lanes(tuple(seeds), torch.device("cpu")), rounds)
        blocks = [block_arrays(block_at(index), arms) for index in range(-(-rounds // BLOCK_ROUNDS))]
        return SimpleNamespace(
            **{key: np.concatenate([block[key] for block in blocks], 1) for key in blocks[0]}
        )

    return unroll
