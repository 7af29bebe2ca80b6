defaults:
  - _self_
  - agent: neural_ucb
  - env: digits
  - model: mlp
  - update: adam
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0
rounds: null # the environment's own horizon
tune: false # true expands each agent over the `grid:` in its YAML
trials: null # with tune=true, that many trials from each agent's `space:`, in place of its grid
grids: null # an experiment's sweeps; see docs/sweeps.md

feedback:
  delay: 0 # a round's reward is seen after this many further choices
  batch: 1 # rewards that are due are handed over only every so many rounds
drift:
  every: null # the problem changes after every so many rounds
diagnostics: false # true records each round's prediction, bonus and best arm

device: auto # auto, cpu, cuda or cuda:N
dry_run: false # true prints the plan and runs nothing
report: true # false skips the report that follows a sweep
save_policy: false # true keeps what each run has learned, to choose with later
keep_rows: false # true also keeps training rows and users' records in the policies' files
wandb:
  mode: auto # online, offline or disabled; auto follows wandb's own settings and login
  project: null # null is wandb's own setting, or else bandit_sweep
  entity: null # null is wandb's own setting

detach: false # true submits to SLURM and exits
retry: false # true plays failed runs again
allow_changed_code: false # true adds runs to a folder whose runs were played by other code
max_jobs: 200 # the most jobs that a command submits to a cluster
max_lanes: null # the most runs that are played together, as one pack; null is 32 on a CPU and 256 on a GPU
pack_gb: null # memory that a pack may fill; null is 2 on a CPU and 8 on a GPU
threads: 1 # of each job
checkpoint_seconds: 60

hydra:
  run:
    dir: multirun/${now:%Y-%m-%d_%H-%M-%S}
  sweep:
    dir: ${hydra.run.dir}
    subdir: "" # jobs write runs, and need no folders of their own
  output_subdir: null
  job:
    name: bandit_sweep
    chdir: false
