"""What `make` installs, and that an installed copy runs a sweep from anywhere."""

import ast
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions

import pytest
from declared import CHECKOUT, DEPENDENCIES
from packaging.utils import canonicalize_name
from sweeping import statuses

MAKEFILE = (CHECKOUT / "Makefile").read_text()
PYTHON = os.path.realpath(sys.executable)
# The copy borrows this environment's dependencies.
PIP = (sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-build-isolation")
SAY_WHERE_AND_RUN = """
import runpy, bandit_sweep
print(bandit_sweep.__file__)
runpy.run_module("bandit_sweep", run_name="__main__")
"""


def run(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)  # an sdist, and the wheel from that
    return next(source.glob("dist/*.whl"))


def git(source):
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    settings = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    run("git", *settings, "commit", "-m", "Test", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git])
@pytest.mark.long
def test_an_installed_copy_runs_a_sweep_from_another_directory(package, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("bandit_sweep", "conf", "launch"):
        shutil.copytree(CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, source)
    run(*PIP, "--no-compile", "--target", site, package(source))
    shutil.rmtree(source)

    sweep = ("agent=linucb", "env=linear", "seed=0,1", "rounds=20", "hydra/launcher=local", "-m")
    options = ("wandb.mode=disabled", "report=false", "hydra.sweep.dir=out")
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = run(sys.executable, "-c", SAY_WHERE_AND_RUN, *sweep, *options, cwd=tmp_path, env=environment)
    assert printed.startswith(str(site))
    assert statuses(tmp_path / "out") == {"finished": 2}
    assert (site / "bandit_sweep" / "report" / "render" / "page.html").is_file()


def test_every_library_that_the_package_or_its_install_imports_is_declared():
    imported = set(re.findall(r"[ '](\w+)[.\w]*[,']", re.search("FIRST_IMPORTS :=(.*)", MAKEFILE)[1]))
    assert "numba" in imported
    for path in (CHECKOUT / "bandit_sweep").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    of_extras = {"vowpalwabbit", "sentence_transformers", "transformers"}  # The second brings the third.
    libraries = imported - sys.stdlib_module_names - {"bandit_sweep"} - of_extras
    assert "torch" in libraries
    declared = {canonicalize_name(dependency.name) for dependency in DEPENDENCIES}
    providers = packages_distributions()
    assert [name for name in libraries if declared.isdisjoint(map(canonicalize_name, providers[name]))] == []


@pytest.fixture
def make(tmp_path):
    """Runs make in a fresh clone, whatever variables were given to the make that runs these tests."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(CHECKOUT / name, tmp_path)

    def make(*words):
        options = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"]}}
        return subprocess.run(["make", *words], capture_output=True, text=True, **options)

    return make


@pytest.fixture
def built(make, tmp_path):
    """What `make demo TORCH_BUILD=cpu` leaves. Beside it are its interpreter, renamed, and another."""
    (venv := tmp_path / ".venv").joinpath("bin").mkdir(parents=True)
    for name, text in {"bin/activate": "", "TORCH_BUILD": "cpu\n", "installed": ""}.items():
        (venv / name).write_text(text)
    (venv / "bin" / "python").symlink_to(PYTHON)
    (tmp_path / "same").symlink_to(PYTHON)
    (tmp_path / "other").write_text("#!/bin/sh\necho /opt/other/python3\n")
    (tmp_path / "other").chmod(0o755)
    return venv


def test_the_demo_installs_aloud_from_pips_own_index_and_without_developers_tools(make):
    commands = make("--dry-run", "demo").stdout
    (install,) = [line for line in commands.splitlines() if "--editable" in line]
    assert install.endswith("--editable .") and "--quiet" not in install
    assert "--index-url" not in commands


@pytest.mark.parametrize("same", [(), ("PYTHON=./same", "TORCH_BUILD=cpu")])
def test_the_tests_add_their_tools_to_the_environment_that_the_demo_built(make, built, same):
    commands = make("--dry-run", "test", *same).stdout
    (install,) = [line for line in commands.splitlines() if "pip install" in line]
    assert install.endswith("'.[dev]'") and "-m venv" not in commands


@pytest.mark.parametrize(
    ("change", "python", "indexes"),
    [
        ("PYTHON=./other", "./other", ["https://download.pytorch.org/whl/cpu"]),
        ("TORCH_BUILD=cu126", f'"{PYTHON}"', ["https://download.pytorch.org/whl/cu126"]),
        ("TORCH_BUILD=http://127.0.0.1/simple", f'"{PYTHON}"', ["http://127.0.0.1/simple"]),
        ("TORCH_BUILD=", f'"{PYTHON}"', []),
    ],
)
def test_another_python_or_torch_builds_the_environment_anew(make, built, change, python, indexes):
    commands = make("--dry-run", "demo", change).stdout
    assert f"{python} -m venv --clear .venv" in commands and "--editable ." in commands
    assert re.findall(r"--index-url '(.*)' torch", commands) == indexes


def test_a_python_that_will_not_do_is_refused_before_the_environment_is_cleared(make, built):
    refusal = make("demo", "PYTHON=python3.l2")
    assert refusal.returncode and "python3.l2 is not Python 3.11 to 3.13" in refusal.stderr
    assert (built / "installed").exists()
