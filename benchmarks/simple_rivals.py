"""Whether `auto` loses to anything simple: to `context_free` on any problem of the tuning suite or of the
benchmark's test half, to uniform choice on the wheel, or to never eating on `mushroom_risk`."""

import tempfile

import pandas as pd

import bandit_sweep
from benchmarks._measuring import command

SEEDS = range(300, 340)  # none of which chose a default
_USELESS = "env=noisy rounds=2500 env.useful=0"
SWEEPS = {
    "+experiment=tuning tune=false": SEEDS,
    "env=pmlb env.name=test": SEEDS[:5],
    # The suite's three closest problems need more seeds, as one unlucky seed moves a mean by a tenth.
    "env=pmlb env.name=coil2000 rounds=1500": range(1000, 1100),
    f"{_USELESS} env.rate=0.5 env.arms=8 env.useless=384": range(1000, 1100),
    f"{_USELESS} env.rate=0.3 env.arms=4": range(1000, 1400),
}
_SHOWN = ("name", "rate", "arms", "useful", "useless", "context", "reward", "spread")


def regrets(keys: str, seeds: range) -> pd.DataFrame:
    """Each agent's mean, by problem."""
    with tempfile.TemporaryDirectory() as folder:
        sweep = f"agent=auto,context_free seed=range({seeds.start},{seeds.stop}) hydra/launcher=local"
        command(*f"{keys} {sweep} report=false wandb.mode=disabled -m".split(), f"hydra.sweep.dir={folder}")
        results = bandit_sweep.load(folder)

        def problem(run: pd.Series) -> str:
            settings = results.record(run["run"])["settings"]
            shown = (f"{key}={settings[f'env.{key}']}" for key in _SHOWN if f"env.{key}" in settings)
            return f"{run['env']} {' '.join(shown)} rounds={run['rounds']}"

        runs = results.summary.assign(problem=results.summary.apply(problem, axis=1))
    return runs.pivot_table("regret", "problem", "agent")


def main() -> None:
    for keys, seeds in SWEEPS.items():
        means = regrets(keys, seeds).eval("ratio = auto / context_free").sort_values("ratio")
        print(f"{keys}\n{means.round(2).to_string()}", flush=True)
    for env in "wheel", "mushroom_risk":
        for agent in "auto", "context_free", "uniform":
            regret = bandit_sweep.run(agent, env, seed=SEEDS).summary["regret"]
            print(
                f"{env}, {agent}: mean {regret.mean():.0f}, the worst {regret.nlargest(5).round().tolist()}"
            )


if __name__ == "__main__":
    main()
