import gzip
import hashlib
import io
import itertools
import random
import socket
import tarfile
import zipfile

import pytest
import yaml

from bandit_sweep.config.build import build_env
from bandit_sweep.config.paths import CONF
from bandit_sweep.data.sources import Source, doubts, downloads, locate
from bandit_sweep.errors import InputError

pytestmark = pytest.mark.usefixtures("folders")

BODY = b"1,2,a\n3,4,b\n"


def sha256(body):
    return hashlib.sha256(body).hexdigest()


def toy(*urls, **changes):
    return Source(**{"name": "toy/toy.data", "sha256": sha256(BODY), "urls": urls} | changes)


def refusal(source):
    with pytest.raises(InputError) as caught:
        locate([source])
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_file_is_downloaded_once_into_the_cache(publisher, folders):
    publisher.files["/toy"] = BODY
    source = toy(f"{publisher.url}/toy")
    assert downloads([source]) == [f"{publisher.url}/toy"]
    assert publisher.asked == []
    for _ in range(2):
        (file,) = locate([source])
        assert (file.path, file.publishers) == (folders.cache / "data/toy/toy.data", True)
    assert file.path.read_bytes() == BODY
    assert publisher.asked == ["/toy"]
    assert downloads([source]) == []
    assert list(folders.data.iterdir()) == []


def test_a_mirror_serves_when_the_first_address_fails(publisher):
    publisher.files |= {"/changed": b"other", "/mirror": BODY}
    (file,) = locate([toy(*(f"{publisher.url}/{name}" for name in ("gone", "changed", "mirror")))])
    assert file.path.read_bytes() == BODY


@pytest.mark.parametrize(
    ("path", "cause"), [("/gone", "HTTP 404"), ("/changed", "checksum is wrong"), ("/broken", "a broken one")]
)
def test_a_failed_download_keeps_nothing_and_says_what_to_put_where(publisher, folders, path, cause):
    publisher.files |= {"/changed": b"other", "/broken": BODY}
    publisher.broken.add("/broken")
    source = toy(publisher.url + path)
    message = refusal(source)
    assert cause in message
    assert f"get {publisher.url}{path} and save it as {folders.data / 'toy/toy.data'}" in message
    assert downloads([source]) == [publisher.url + path]


def test_with_no_network_and_no_data_folder_the_advice_can_be_followed(folders, monkeypatch):
    monkeypatch.delenv("BANDIT_SWEEP_DATA")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        source = toy(f"http://127.0.0.1:{deaf.getsockname()[1]}/toy")
        message = refusal(source)
        assert "no connection" in message
        assert f"save it as {folders.cache / 'data/toy/toy.data'}" in message
        (folders.cache / "data/toy/toy.data").write_bytes(BODY)
        assert locate([source])[0].publishers


def test_a_mistyped_data_folder_downloads_nothing(publisher, folders, monkeypatch):
    monkeypatch.setenv("BANDIT_SWEEP_DATA", str(folders.data / "typo"))
    assert "typo is not a folder" in refusal(toy(f"{publisher.url}/toy"))
    assert publisher.asked == []


def test_a_manual_source_names_its_page():
    source = toy(page="the request form")
    assert "get the request form and save it as" in refusal(source)
    assert downloads([source]) == []


@pytest.mark.parametrize(
    ("body", "known", "publishers"),
    [(BODY, sha256(BODY), True), (b"mine", sha256(BODY), False), (BODY, None, None)],
)
def test_a_placed_file_is_taken_as_it_is_and_flagged(publisher, folders, body, known, publishers):
    (folders.data / "toy").mkdir()
    (folders.data / "toy/toy.data").write_bytes(body)
    (file,) = locate([toy(f"{publisher.url}/toy", sha256=known)])
    assert file.record() == {"name": "toy/toy.data", "sha256": sha256(body), "publishers": publishers}
    assert len(doubts([file.record()])) == (not publishers)
    assert publisher.asked == []


def test_a_download_with_no_published_checksum_is_noticed_when_it_changes(publisher):
    publisher.files["/toy"] = BODY
    source = toy(f"{publisher.url}/toy", sha256=None)
    (file,) = locate([source])
    assert file.publishers is True
    file.path.write_bytes(BODY[:6])
    assert locate([source])[0].publishers is False


def archive(kind, members):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w") as packed:
            for name, body in members.items():
                packed.writestr(name, body)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as packed:
            for name, body in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(body)
                packed.addfile(info, io.BytesIO(body))
    return buffer.getvalue()


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_is_fetched_once_and_only_the_wanted_members_are_kept(publisher, folders, kind):
    publisher.files["/all"] = packed = archive(kind, {"x/a": b"A", "x/b": b"B", "x/unwanted": b"C"})
    a, b, absent = (
        Source(
            name=f"toy/{name}",
            urls=(f"{publisher.url}/all",),
            member=f"x/{name}",
            archive_sha256=sha256(packed),
        )
        for name in ("a", "b", "absent")
    )
    assert downloads([a, b]) == [f"{publisher.url}/all"]
    assert [(file.path.read_bytes(), file.publishers) for file in locate([a, b])] == [
        (b"A", True),
        (b"B", True),
    ]
    assert publisher.asked == ["/all"]
    assert not {b"C", packed} & {path.read_bytes() for path in folders.cache.rglob("*") if path.is_file()}
    assert "holds x/absent" in refusal(absent)


PAGE = b"\n<!DOCTYPE html><html>Please sign in</html>"


@pytest.mark.parametrize(
    ("mishap", "known"),
    [*itertools.product([502, 429, "cut"], [sha256(BODY), None]), (PAGE, sha256(BODY)), (b"", sha256(BODY))],
)
def test_a_passing_fault_is_tried_again(publisher, mishap, known):
    publisher.files["/toy"], publisher.mishaps = BODY, [mishap, mishap]
    assert locate([toy(f"{publisher.url}/toy", sha256=known)])[0].path.read_bytes() == BODY
    assert len(publisher.asked) == 3


@pytest.mark.parametrize("status", [400, 401, 403, 404, 410, 501])
def test_a_lasting_refusal_is_not_tried_again(publisher, status):
    publisher.files["/toy"], publisher.mishaps = BODY, [status]
    assert f"HTTP {status}" in refusal(toy(f"{publisher.url}/toy"))
    assert publisher.asked == ["/toy"]


def test_every_address_is_tried_and_named(publisher):
    publisher.files["/page"] = PAGE
    source = toy(f"{publisher.url}/gone", f"{publisher.url}/page")
    assert f"/gone: HTTP 404; {publisher.url}/page: its checksum is wrong" in refusal(source)
    assert publisher.asked == ["/gone"] + ["/page"] * 3
    assert downloads([source])


@pytest.mark.parametrize("junk", [PAGE, PAGE + b"\n", b"", b"\x93NUMPY\x01", bytes(range(256))])
@pytest.mark.parametrize("name", ["jester", "financial"])
def test_junk_that_no_checksum_can_refuse_is_discarded_by_its_reader(publisher, name, junk):
    publisher.files["/junk"] = junk
    env = yaml.safe_load((CONF / "env" / f"{name}.yaml").read_text())
    for file in env["data"].get("files", [env["data"]]):
        file["urls"] = [f"{publisher.url}/junk"]
    with pytest.raises(InputError, match=r"not in the publisher's format.*the download is discarded"):
        build_env({"env": env}).problem(None)
    assert build_env({"env": env}).downloads() == [f"{publisher.url}/junk"]


def test_an_archive_with_the_wrong_checksum_is_not_opened(publisher):
    publisher.files["/all"] = archive("zip", {"a": BODY})
    source = toy(f"{publisher.url}/all", sha256=None, member="a", archive_sha256=sha256(b"other"))
    assert "its checksum is wrong" in refusal(source)
    assert downloads([source])


def test_an_archive_stands_in_for_its_files_if_their_checksums_are_right(publisher):
    publisher.files["/wrong.zip"] = archive("zip", {"a": b"other", "b": b"other"})
    publisher.files["/all.zip"] = archive("zip", {"a": BODY, "b": BODY})
    sources = [
        toy(*(f"{publisher.url}/{at}{name}" for at in ("", "wrong.zip#", "all.zip#")), name=name)
        for name in "ab"
    ]
    assert [file.path.read_bytes() for file in locate(sources)] == [BODY, BODY]
    assert publisher.asked == ["/a", "/wrong.zip", "/all.zip"]


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_no_part_of_a_damaged_archive_is_kept(publisher, kind):
    whole = archive(kind, {"a": random.Random(0).randbytes(50_000)})
    publisher.files["/all"] = whole.replace(whole[9000:9008], bytes(8)) if kind == "zip" else whole[:40_000]
    source = toy(f"{publisher.url}/all", sha256=None, member="a")
    assert "not a whole archive" in refusal(source)
    assert downloads([source])


def test_a_mirror_may_serve_the_file_decompressed(publisher):
    publisher.files["/plain"] = BODY
    packed = sha256(gzip.compress(BODY))
    source = toy(f"{publisher.url}/plain", name="toy.gz", sha256=packed, text_sha256=sha256(BODY))
    assert [(file.path.name, file.path.read_bytes()) for file in locate([source])] == [("toy", BODY)]
    assert downloads([source]) == []


@pytest.mark.parametrize("terminal", [False, True])
def test_a_download_shows_its_progress(publisher, capsys, monkeypatch, terminal):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    publisher.files["/toy"] = BODY * 200_000
    locate([toy(f"{publisher.url}/toy", sha256=None)])
    printed = capsys.readouterr()
    assert printed.out == "Downloading toy/toy.data\n" and ("2.40M/2.40M" in printed.err) == terminal


def test_each_uci_file_has_an_address_in_an_archive_too():
    configs = [yaml.safe_load(path.read_text()) for path in (CONF / "env").glob("*.yaml")]
    files = [
        file for one in configs if one["_target_"].endswith("Classification") for file in one["data"]["files"]
    ]
    assert files
    for file in files:
        assert file["name"].rpartition("/")[2] in toy(*file["urls"]).addresses().values()
