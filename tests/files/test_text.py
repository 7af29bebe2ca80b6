"""`env.text`, with the real default encoder. Loading its library takes seconds, so few commands do."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import bandit_sweep
from bandit_sweep.errors import InputError
from bandit_sweep.features import embedding_cache, encoder

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
FOOD = ["soup", "bread", "risotto", "pancakes", "curry", "salad"]
CODE = ["parser", "compiler", "database", "web server", "unit test", "linked list"]
QUESTIONS = [f"{start} {dish}?" for dish in FOOD for start in ("How do I cook", "What spices go with")]
QUESTIONS += [f"{start} {thing}?" for thing in CODE for start in ("How do I debug a", "Why is it slow, my")]
NEW = pd.DataFrame({"question": ["Best way to bake a cake", "Python raises a segmentation fault"]})
KEYS = ["env=table", "env.path=asked.json", "env.text=[question]", "env.rewards=[scores*]"]


def asked():
    """Each question five times, and then one that is empty."""
    scores = [{"chef": int(at < 12), "coder": int(at >= 12)} for at in range(24)]
    rows = [{"question": one, "scores": own} for one, own in zip(QUESTIONS, scores, strict=True)]
    return [*rows * 5, {"question": " ", "scores": scores[0]}]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with the table, and with a stand-in for the library that may not be imported."""
    home = tmp_path_factory.mktemp("text")
    (home / "asked.json").write_text(json.dumps(asked()))
    (home / "forbidden").mkdir()
    (home / "forbidden" / "sentence_transformers.py").write_text("raise SystemExit('imported')")
    return home


@pytest.fixture(scope="module")
def model():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MINILM, device="cpu")


@pytest.fixture(scope="module")
def folder(model, home):
    model.save(str(home / "minilm"), create_model_card=False)
    return home / "minilm"


@pytest.fixture
def load(make_env, home):
    def load(**keys):
        env = make_env("table", **{"path": home / "asked.json", "text": "q*", "rewards": "scores*"} | keys)
        env.problem(None)
        return env

    return load


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("BANDIT_SWEEP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def played(env, keys):
    """Under so weak a prior, a few rows teach the agent whatever the length of its vectors."""
    settings = {f"env.{key}": one for key, one in keys.items()} | {"agent.lam": 0.001}
    return bandit_sweep.run("linucb", env, settings=settings)


def run(path, **keys):
    keys = {"path": path, "text": ["question"], "rewards": ["scores*"]} | keys
    return played("table", keys)


def test_a_sweep_embeds_once_and_its_policy_takes_raw_text(command, home, tmp_path):
    cache = {"BANDIT_SWEEP_CACHE": tmp_path / "cache"}
    sweep = [*KEYS, "agent.lam=0.001", "wandb.mode=offline", "report=false", "-m"]
    first = command("agent=linucb", "save_policy=true", "hydra.sweep.dir=out", *sweep, cwd=home, env=cache)
    assert first.returncode == 0, first.stderr
    told = [line for line in first.stderr.splitlines() if "wandb" not in line.lower()]
    assert len(told) == 1 and told[0].startswith(f"Embedding 24 texts of column 'question' with {MINILM}")
    assert "1 text ('question'); missing cells: 1" in first.stdout

    others = ["agent=uniform", "env.components=2,3", "env.rewards=[scores.coder,scores.chef]", "dry_run=true"]
    without = cache | {"PYTHONPATH": home / "forbidden"}
    second = command(*others, *KEYS[:-1], "wandb.mode=offline", "-m", cwd=home, env=without)
    assert second.returncode == 0 and "Embedding" not in second.stderr, second.stderr

    results = bandit_sweep.load(home / "out")
    policy = results.policy(results.summary["run"][0])
    assert policy.select(NEW)["arm"].tolist() == ["scores.chef", "scores.coder"]
    policy.save(tmp_path / "policy.npz")
    with np.load(tmp_path / "policy.npz") as arrays:
        assert not any(b"risotto" in array.tobytes() for array in arrays.values())


def test_text_is_the_vector_that_the_library_gives_in_a_batch(load, model, home):
    frame = pd.json_normalize(asked())
    frame["question"] = [*model.encode(QUESTIONS).tolist() * 5, None]
    frame.to_parquet(home / "embedded.parquet")
    expected = load(path=home / "embedded.parquet", text=[], components=None).rows.x
    np.testing.assert_allclose(load(components=None).rows.x, expected, atol=1e-5)


def test_an_interruption_or_damage_costs_only_some_texts_and_changes_no_bit(own_cache, monkeypatch, capsys):
    texts, vector_of = QUESTIONS[:7], encoder.Encoder._vector_of
    expected = encoder.loaded_encoder(MINILM).embed(texts)

    def interrupted(self, text):
        if text == texts[5]:
            raise KeyboardInterrupt
        return vector_of(self, text)

    monkeypatch.setattr(embedding_cache, "_PART", 2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(encoder.Encoder, "_vector_of", interrupted)
        embedding_cache.embedded_once(MINILM, texts, "a test")
    part = next(own_cache.rglob("*.npz"))
    part.write_bytes(part.read_bytes()[:-100])
    vectors = embedding_cache.embedded_once(MINILM, texts[::-1], "a test")[0]
    assert "Embedding 5 texts" in capsys.readouterr().err
    np.testing.assert_allclose(vectors[::-1], expected, atol=1e-6)
    shutil.rmtree(own_cache)
    np.testing.assert_array_equal(embedding_cache.embedded_once(MINILM, texts, "a test")[0], vectors[::-1])


def test_a_folder_counts_by_its_contents_and_a_policy_insists_on_them(folder, home, load, tmp_path):
    np.testing.assert_array_equal(load(encoder=folder).rows.x, load().rows.x)
    copy = shutil.copytree(folder, tmp_path / "copy")
    first, second = (run(home / "asked.json", encoder=str(one)) for one in (folder, copy))
    (name,) = first.summary["run"]
    assert second.summary["run"].tolist() == [name]
    second.policy(name).save(saved := tmp_path / "policy.npz")
    assert bandit_sweep.load_policy(saved).select(NEW)["arm"].tolist() == ["scores.chef", "scores.coder"]

    pooling = copy / "1_Pooling" / "config.json"
    pooling.write_text(pooling.read_text().replace('"mean"', '"max"'))
    assert load(encoder=copy).describe().checksum != load(encoder=folder).describe().checksum
    with pytest.raises(InputError, match="is not the encoder that the policy was trained with"):
        bandit_sweep.load_policy(saved).select(NEW)
    shutil.rmtree(copy)
    policy = bandit_sweep.load_policy(saved)
    with pytest.raises(InputError, match=r"needs its encoder for column 'question'.* no such folder"):
        policy.select(NEW)


def test_a_policy_finds_an_encoder_that_has_moved(command, folder, home, tmp_path):
    (link := tmp_path / "link").symlink_to(folder)
    result = run(home / "asked.json", encoder=str(link))
    result.policy(result.summary["run"][0]).save(tmp_path / "policy.npz")
    link.unlink()
    NEW.to_csv(tmp_path / "new.csv", index=False)
    done = command(
        "choose",
        "policy.npz",
        "new.csv",
        f"env.encoder={folder}",
        cwd=tmp_path,
        env={"WANDB_MODE": "offline"},
    )
    assert done.stdout.split()[1:] == ["scores.chef,1.0", "scores.coder,1.0"] and not done.stderr
    policy = bandit_sweep.load_policy(tmp_path / "policy.npz", encoder=folder)
    assert policy.select(NEW)["arm"].tolist() == ["scores.chef", "scores.coder"]


@pytest.mark.filterwarnings("ignore:.*too few to rank agents")
def test_a_log_may_have_text_about_its_users_and_its_items():
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"user": range(24), "question": QUESTIONS})
    items = pd.DataFrame({"arm": ["chef", "coder"], "about": ["A cook in a kitchen", "A software engineer"]})
    log = pd.DataFrame({"user": rng.integers(0, 24, 600), "arm": rng.choice(items["arm"], 600)})
    log["click"] = (log["arm"] == "chef") == (log["user"] < 12)
    keys = {"path": log, "users": users, "items": items, "unit": "user", "arm": "arm", "reward": "click"}
    keys |= {"features": [], "text": ["question", "about"], "logging": "uniform", "evaluation": "replay"}
    result = played("logged", keys)
    policy = result.policy(result.summary["run"][0])
    assert policy.select(NEW)["arm"].tolist() == ["chef", "coder"]
    assert policy.select(users[["user"]][10:14])["arm"].tolist() == ["chef", "chef", "coder", "coder"]
    policy.add_arms(pd.DataFrame({"arm": ["baker"], "about": ["A baker at an oven"]}))
    assert policy.predict(NEW)["baker"].is_monotonic_decreasing


def test_a_folder_that_brings_its_own_code_is_refused(load, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Model: ...")
    (tmp_path / "modules.json").write_text('[{"idx": 0, "name": "0", "path": "", "type": "own.Model"}]')
    with pytest.raises(InputError, match="needs code of its own, which is never run"):
        load(encoder=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_what_is_no_encoder_is_refused(load, home):
    with pytest.raises(InputError, match=r"cannot be loaded .* name of a model on the Hugging Face hub"):
        load(encoder="not a/valid/name")
    with pytest.raises(InputError, match="no such folder"):
        load(encoder="./absent")
    with pytest.raises(InputError, match="holds no model"):
        load(encoder=home / "forbidden")


def test_without_the_extra_the_message_says_what_to_install(load, own_cache, monkeypatch):
    encoder._loaded.cache_clear()
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match="Install the extra `text` with `pip install 'sentence-transformers"):
        load()


def test_the_advice_for_free_text_leads_to_it(table):
    with pytest.raises(InputError, match=r"or free text.* in env\.text"):
        table("note,plan\n" + "".join(f'"{one}",{at % 2}\n' for at, one in enumerate(QUESTIONS)))
