"""A report replaces and deletes only what a report wrote."""

import shutil

import pytest

from bandit_sweep.errors import InputError
from bandit_sweep.report.render import report_folder
from bandit_sweep.report.render.report_folder import WINNERS, write_files

FIRST = {"verdict.csv": b"1", "verdict.tex": b"2", "data.csv": b"3", WINNERS: b"4", "index.html": b"5"}
SECOND = {"verdict.csv": b"6", "verdict.tex": b"7", "time.csv": b"8", "index.html": b"9"}


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def report_in(folder):
    return {name: content for name, content in contents(folder).items() if name != ".files"}


def place(path, content=b"the user's"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def assert_refused(folder, files, name):
    before = contents(folder)
    with pytest.raises(InputError, match=f"would replace {folder / name}, which"):
        write_files(folder, files)
    assert contents(folder) == before


def as_the_first_release_wrote(folder):
    for name, content in FIRST.items():
        place(folder / name, content)
    place(folder / ".files", "\n".join(list(FIRST)[:-1]).encode())


def test_the_command_names_the_file_and_writes_nothing(command, sweep, tmp_path):
    with sweep:
        sweep.add("a", [1, 2])
    place(tmp_path / "mine" / "data.csv")
    done = command("report", sweep.path, "--into", ".", cwd=tmp_path / "mine")
    assert done.returncode != 0
    assert "would replace data.csv" in done.stderr
    assert "Traceback" not in done.stderr
    assert contents(tmp_path / "mine") == {"data.csv": b"the user's"}


@pytest.mark.parametrize("name", [*FIRST, "experiment", ".files"])
def test_a_users_file_stops_it(tmp_path, name):
    place(tmp_path / name)
    assert_refused(tmp_path, FIRST, name)


@pytest.mark.parametrize("name", ["data.csv", ".files"])
@pytest.mark.parametrize("kind", ["link", "dangling link", "folder"])
def test_so_does_a_link_or_a_folder(tmp_path, name, kind):
    place(tmp_path / "target", b"")
    if kind == "folder":
        (tmp_path / name).mkdir()
    else:
        (tmp_path / name).symlink_to("target" if kind == "link" else "missing")
    assert_refused(tmp_path, FIRST, name)


@pytest.mark.parametrize("name", ["verdict.tex", "index.html", "time.csv"])
def test_so_does_a_file_that_was_edited_or_added_since(tmp_path, name):
    write_files(tmp_path, FIRST)
    place(tmp_path / name)
    assert_refused(tmp_path, SECOND, name)


def test_outdated_files_go_unless_they_were_edited(tmp_path):
    write_files(tmp_path / "old", FIRST)
    moved = shutil.copytree(tmp_path / "old", tmp_path / "moved", copy_function=shutil.copy)
    place(moved / WINNERS)
    for _ in range(2):
        write_files(moved, SECOND)
        assert report_in(moved) == SECOND | {WINNERS: b"the user's"}


def test_an_interrupted_report_does_not_stop_the_next(tmp_path, monkeypatch):
    def until_the_disk_is_full(path, replacing=report_folder.replacing):
        if path.name == "time.csv":
            raise OSError("no space left")
        return replacing(path)

    write_files(tmp_path, FIRST)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(report_folder, "replacing", until_the_disk_is_full)
        write_files(tmp_path, SECOND)
    write_files(tmp_path, FIRST)
    assert report_in(tmp_path) == FIRST


def test_a_report_of_the_first_release_is_rewritten_and_its_files_are_set_aside(tmp_path):
    as_the_first_release_wrote(tmp_path)
    place(tmp_path / "data.csv")  # an edit, which nothing can tell from the report's own file
    place(tmp_path / "notes.txt")
    for files in (SECOND, FIRST):
        write_files(tmp_path, files)
        (backup,) = tmp_path.glob("earlier_report_*")
        assert sorted(report_in(backup).values()) == [b"1", b"2", b"4", b"5", b"the user's"]
        others = {name: text for name, text in report_in(tmp_path).items() if backup.name not in name}
        assert others == files | {"notes.txt": b"the user's"}
