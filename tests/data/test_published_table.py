import gzip
import hashlib

import ncompress
import pytest

from bandit_sweep.config.build import build_env
from bandit_sweep.errors import InputError
from bandit_sweep.formats.published_table import fingerprint

TEXT = b"1.5,red,yes\n2.5,?,no\n-30,blue,yes\n40,red,no\n"
CONTEXTS = [[1.5, 0, 0, 1], [2.5, 1, 0, 0], [-30, 0, 1, 0], [40, 0, 0, 1]]
PACKERS = {"toy": bytes, "toy.gz": gzip.compress, "toy.Z": lambda text: ncompress.compress(text)}


def toy(source=(), **layout):
    sha256 = hashlib.sha256(TEXT).hexdigest()
    file = {"name": "toy", "sha256": sha256, "text_sha256": sha256, "rows": 4}
    file |= {"first_row_crc32": fingerprint(b"1.5,red,yes")} | dict(source)
    data = {"files": [file], "columns": 3, "label": 2, "classes": ["no", "yes"], "categorical": [1]}
    coding = {"coding": "one_hot", "scaling": "none", "intercept": False, "shuffle": True}
    rest = {"_target_": "bandit_sweep.envs.published.Classification", "horizon": 9, "fitted_regret": False}
    return build_env({"env": rest | coding | {"data": data | layout}})


@pytest.fixture
def load(folders):
    def load(stored, name="toy", source=(), **layout):
        (folders.data / name).write_bytes(stored)
        return toy({"name": name} | dict(source), **layout).rows

    return load


def test_a_new_table_needs_only_yaml_and_is_downloaded(publisher, folders):
    publisher.files["/toy"] = TEXT
    env = toy({"urls": [f"{publisher.url}/toy"]})
    assert env.downloads() == [f"{publisher.url}/toy"]
    assert (env.problem(None).rounds, env.problem(None).arms) == (4, 2)
    assert (env.rows.x.tolist(), env.rows.outcomes.tolist()) == (CONTEXTS, [1, 0, 1, 0])
    assert env.downloads() == env.warnings() == []
    with pytest.raises(InputError, match="rounds=5: should be at most 4"):
        env.problem(5)


def test_however_it_is_packed_it_is_the_publishers_data(load, folders):
    descriptions = [load(pack(TEXT), name).description for name, pack in PACKERS.items()]
    (folders.data / "toy.gz").unlink()
    descriptions.append(toy({"name": "toy.gz"}).describe())  # finds the decompressed one
    assert len({description.checksum for description in descriptions}) == 1
    assert not any(description.sample for description in descriptions)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace(b"\n", b"\r\n"),
        TEXT.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf" + TEXT,
        TEXT.rstrip(),
        b"\n" + TEXT.replace(b"\n", b"\n\n"),
        TEXT.replace(b"\n", b",\n"),
        TEXT.replace(b",", b" , "),
    ],
)
def test_a_resaved_file_gives_the_same_rows_and_is_flagged(load, saved):
    x, labels, description, *_ = load(saved)
    assert (x.tolist(), labels.tolist(), description.sample) == (CONTEXTS, [1, 0, 1, 0], True)


@pytest.mark.parametrize("name", PACKERS)
def test_a_cut_anywhere_is_refused(load, name):
    stored = PACKERS[name](TEXT)
    for kept in range(len(stored) - 2):  # past that, only the last line's end is lost
        with pytest.raises(InputError, match="is cut off") as caught:
            load(stored[:kept], name)
        assert "\n" not in str(caught.value)


def test_a_shorter_file_of_other_rows_is_the_users_own(load):
    description = load(TEXT.split(b"\n", 1)[1]).description
    assert (description.rows, description.sample) == (3, True)


def test_where_a_prefix_is_a_sample_it_must_still_end_its_line(load):
    assert load(TEXT[:21], source={"rows": None}).description.rows == 2
    with pytest.raises(InputError, match="last line"):
        load(TEXT[:20], source={"rows": None})


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        (b"2.5", b"n/a", "line 2 should have a number in field 1"),
        (b"2.5", b"inf", "line 2 should have a number"),
        (b"blue,yes", b"blue,Yes", "line 3 should have one of no, yes"),
        (b"blue,", b"", "line 3 should have 3 fields"),
        (b"blue", b"blue,x", "line 3 should have 3 fields"),
        (b"blue", b"blue,x,y", "should have 3 fields.*line 3"),
        (b"1.5", b"0,0,1.5", "first row should have 3 fields"),
        (b"1.5", b"size,colour,label\n1.5", "line 1 should have a number"),
        (b"blue", b"bl\xe9", "not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(load, old, new, fault):
    with pytest.raises(InputError, match=fault):
        load(TEXT.replace(old, new))


def test_a_changed_file_or_layout_is_parsed_again_and_has_another_checksum(load):
    first, changed, ignoring = load(TEXT), load(TEXT.replace(b"40", b"41")), load(TEXT, ignore=[1])
    assert (changed.x[3, 0], ignoring.x.shape) == (41, (4, 1))
    assert len({rows.description.checksum for rows in (first, changed, ignoring)}) == 3


def test_the_layouts_options(load):
    assert load(b"|note\n" + TEXT.replace(b"\n", b".\n"), format="c4.5").x.tolist() == CONTEXTS
    assert load(b"a b c\n" + TEXT.replace(b",", b"  "), format="spaces", header=True).x.tolist() == CONTEXTS
    assert load(TEXT, drop_incomplete=True).x[:, 0].tolist() == [1.5, -30, 40]
    assert load(TEXT, most_rows=2).x[:, 0].tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    "layout", [{"label": 3}, {"classes": ["yes"]}, {"ignore": [0, 1]}, {"most_rows": 0}, {"colour": 1}]
)
def test_a_wrong_layout_is_refused(layout):
    with pytest.raises(InputError, match=r"env\.data"):
        toy(**layout)


def test_a_download_that_only_its_reader_finds_cut_off_is_not_kept(publisher, folders):
    publisher.files["/toy"], publisher.mishaps = TEXT, [TEXT[:21]]
    source = {"urls": [f"{publisher.url}/toy"], "sha256": None}
    with pytest.raises(InputError, match=r"2 of the publisher's 4 rows.*discarded"):
        toy(source).problem(None)
    assert toy(source).rows.x.tolist() == CONTEXTS
