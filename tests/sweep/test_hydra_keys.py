"""Each of Hydra's own keys is honoured, or refused by name."""

import hydra
import pytest

from bandit_sweep.errors import InputError
from bandit_sweep.sweep.compose.command_config import command_config, is_multirun
from bandit_sweep.sweep.compose.composer import composing, launcher_in
from bandit_sweep.sweep.compose.expand import variants_of
from bandit_sweep.sweep.compose.grids import read_command_line
from bandit_sweep.sweep.launch.launchers import launcher_for
from bandit_sweep.sweep.plan.output_folder import named_folder

FILES = {
    "experiment/subdir": "hydra: {sweep: {subdir: '${hydra.job.num}'}}",
    "experiment/many": "hydra: {mode: MULTIRUN}",
    "agent/placed": "{agent: {_target_: x.A}, hydra: {run: {dir: here}}}",
}


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    conf = tmp_path_factory.mktemp("conf")
    for name, text in FILES.items():
        (conf / name).parent.mkdir(exist_ok=True)
        (conf / f"{name}.yaml").write_text(f"# @package _global_\n{text}")

    def folder_of(typed):
        """The name of the output folder, if the command gets as far as planning."""
        with composing([conf]) as composer:
            line = read_command_line(composer, typed.removesuffix("-m").split())
            config = command_config(composer, line)
            launcher_for(launcher_in(config))
            folder, _ = named_folder(config, is_multirun(config, line, typed.endswith("-m")))
            variants_of(composer, config, line)
        return folder.path.name

    return folder_of


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("hydra.sweep.subdir=a", "hydra.sweep.subdir"),
        ("+experiment=subdir", "hydra.sweep.subdir"),
        ("hydra.output_subdir=.hydra", "hydra.output_subdir"),
        ("hydra.sweeper.max_batch_size=2", "hydra.sweeper.max_batch_size"),
        ("hydra.verbose=true", "hydra.verbose"),
        ("hydra/job_logging=default", "hydra/job_logging=default"),
        ("hydra.job.num=0", "hydra.job.num"),
        ("+hydra.job.env_set.A=b", "hydra.job.env_set.A"),
        ("hydra.runtime.cwd=/", "hydra.runtime.cwd"),
        ("hydra.help.app_name=mine", "hydra.help.app_name"),
        ("+hydra.launcher.n_jobs=2", "hydra.launcher.n_jobs"),
        ("hydra/launcher=local hydra.launcher.prefer=threads", "hydra.launcher.prefer"),
        (
            "hydra/launcher=slurm_gpu +hydra.launcher.cpu_jobs.partiton=a",
            "mean hydra.launcher.cpu_jobs.partition",
        ),
        ("agent=placed,uniform -m", "hydra.run.dir holds for the whole sweep"),
    ],
)
def test_a_key_that_would_be_ignored_is_refused(folder_of, line, named):
    with pytest.raises(InputError, match=named):
        folder_of(line)


DIRNAME = "${hydra.job.override_dirname}" if hydra.__version__ < "1.4" else "${hydra_override_dirname:}"
STYLE = "hydra.job.config.override_dirname"


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        ("agent=uniform env=linear seed=7 hydra.run.dir=${hydra:runtime.choices.agent}-${seed}", "uniform-7"),
        ("agent=npr agent.sigma=2 hydra.run.dir=${agent.sigma}-${model.width}", "2-32"),
        (f"seed=0,1 report=false agent=npr hydra.sweep.dir={DIRNAME} -m", "agent=npr,report=false,seed=0,1"),
        (f"seed=1 rounds=9 {STYLE}.kv_sep=- {STYLE}.exclude_keys=[seed] hydra.run.dir={DIRNAME}", "rounds-9"),
        ("+experiment=many seed=0,1 hydra.run.dir=one hydra.sweep.dir=many", "many"),
        ("agent=placed", "here"),
        (
            "hydra.run.dir=same hydra.mode=RUN hydra.sweep.subdir=. hydra.output_subdir=null "
            "hydra.job.chdir=false hydra.job.name=mine hydra/job_logging=disabled hydra/sweeper=basic "
            "hydra.verbose=false hydra/launcher=joblib hydra.launcher.backend=loky",
            "same",
        ),
    ],
)
def test_the_folder_is_named_as_in_hydra(folder_of, line, folder):
    assert folder_of(line) == folder
