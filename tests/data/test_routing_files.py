"""`env=routing`: its two formats, downloaded from a loopback server, with a stand-in for the encoder."""

import copy
import hashlib
import json

import numpy as np
import pytest
import yaml

import bandit_sweep
from bandit_sweep.config.build import build_env
from bandit_sweep.config.paths import CONF
from bandit_sweep.errors import InputError

CONFIG = yaml.safe_load((CONF / "env" / "routing.yaml").read_text())


@pytest.fixture(autouse=True)
def encoder(monkeypatch, tmp_path):
    """Its vectors go into a cache of their own."""

    def embedded(name, texts, title):
        return np.array([[len(text), text.count("1")] for text in texts], np.float32), [0.0]

    monkeypatch.setattr("bandit_sweep.features.text.embedded_once", embedded)
    monkeypatch.setenv("BANDIT_SWEEP_CACHE", str(tmp_path / "cache"))


def content_of(name, rows):
    """Model i scores i + row / 1000. The models' order is not the YAML's, as in the real files."""
    models = [*enumerate(CONFIG["data"][name]["models"])][::-1]
    if name == "llmrouter":
        records = [
            {"question": f"Why {row}?", "scores": {m: i + row / 1000 for i, m in models}} for row in rows
        ]
        return json.dumps([record | {"cluster_id": 1} for record in records]).encode()
    arms = [{m: {"reward": i + row / 1000, "cost": (i + 1) * row} for i, m in models} for row in rows]
    records = [
        {"prompt": f"Why {row}?", "best_arm": "x", "arms": own} for row, own in zip(rows, arms, strict=True)
    ]
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def served(publisher, name):
    data = copy.deepcopy(CONFIG["data"])
    for place, source in enumerate(data[name]["files"]):
        content = publisher.files[f"/{place}"] = content_of(name, range(30 * place, 30 * place + 30))
        source |= {"urls": [f"{publisher.url}/{place}"], "sha256": hashlib.sha256(content).hexdigest()}
    return {"env.name": name, "env.data": data}


@pytest.mark.parametrize("name", ["llmrouter", "paretobandit"])
def test_a_table_is_downloaded_once_and_its_files_are_played_in_turn(name, folders, publisher):
    for _ in range(2):
        rounds = bandit_sweep.run("uniform", "routing", settings=served(publisher, name)).rounds
    assert len(publisher.asked) == len(CONFIG["data"][name]["files"])
    assert (rounds["row"] // 30).equals(rounds["round"] // 30) and not rounds["row"].is_monotonic_increasing
    np.testing.assert_allclose(rounds["reward"], rounds["arm"] + rounds["row"] / 1000)
    prices = CONFIG["data"][name]["prices"]
    costs = np.take(prices, rounds["arm"]) if prices else (rounds["arm"] + 1) * rounds["row"]
    np.testing.assert_allclose(rounds["cost"], costs)


def test_a_wrong_download_is_not_kept_and_a_cut_file_is_named(folders, publisher):
    settings = served(publisher, "llmrouter")
    publisher.files["/0"] += b" "
    with pytest.raises(InputError, match="could not be downloaded"):
        bandit_sweep.run("uniform", "routing", settings=settings)
    (folders.data / "llmrouter").mkdir()
    (folders.data / "llmrouter/train.json").write_bytes(publisher.files["/0"][:-50])
    with pytest.raises(InputError, match=r"train\.json is cut off"):
        bandit_sweep.run("uniform", "routing", settings=settings)


def test_the_real_files_are_the_publishers_and_have_their_figures(real_data):
    llmrouter, paretobandit = (build_env({"env": CONFIG | {"name": name}}).rows for name in CONFIG["data"])
    assert not (llmrouter.description.sample or paretobandit.description.sample)
    assert (len(llmrouter.x), len(paretobandit.x)) == (5608, 1785 + 1824)
    assert llmrouter.outcomes.mean(0).max() == pytest.approx(0.621, abs=5e-4)
    listed = json.loads((real_data / "llmrouter/default_llm.json").read_text())
    assert llmrouter.costs[0].tolist() == [listed[m]["input_price"] for m in llmrouter.description.arm_names]
    np.testing.assert_allclose(paretobandit.outcomes[1785:].mean(0), [0.793, 0.923, 0.932], atol=5e-4)
    np.testing.assert_allclose(paretobandit.costs[1785:].mean(0), [0.000029, 0.00053, 0.0152], rtol=0.02)
