"""Each agent's trials in folders made by `+experiment=tuning`: the evidence for its defaults.

On each problem a trial's mean regret is divided by that of the agent's best trial there. Both are first
raised by 2% of the uniform policy's, or a problem that is solved at once would decide everything. A trial's
score is the geometric mean of these ratios, times the fourth root of the worst. One with a failed run has
none.
"""

import sys

import numpy as np
import pandas as pd

import bandit_sweep

FLOOR = 0.02


def trials(folder: str) -> pd.DataFrame:
    results, rows = bandit_sweep.load(folder), []
    for run in results.summary.query("status in ('finished', 'failed')").itertuples():
        record = results.record(run.run)
        settings = record["settings"]
        problem = sorted(item for item in settings.items() if item[0].startswith("env."))
        trial = " ".join(f"{key}={settings[key]}" for key in record["tuned"])
        rows.append((run.agent, trial, repr([record["rounds"], problem]), run.regret))
    return pd.DataFrame(rows, columns=["agent", "trial", "problem", "regret"])


def main(folders: list[str]) -> None:
    runs = pd.concat(map(trials, folders))
    means = runs.groupby(["agent", "trial", "problem"]).regret.mean(skipna=False).unstack()
    means += FLOOR * means.loc["uniform"].iloc[0]
    for agent, own in means.drop("uniform").groupby("agent"):
        own = own.droplevel("agent").dropna(axis=1, how="all")
        ratios = own / own.min()
        table = pd.DataFrame(
            {"mean": np.exp(np.log(ratios).mean(axis=1, skipna=False)), "worst": ratios.max(axis=1)}
        )
        table["score"] = table["mean"] * table["worst"] ** 0.25
        table["to any agent's best"] = np.exp(np.log(own / means.min()[own.columns]).mean(axis=1))
        print(f"\n{agent}, on {own.shape[1]} problems\n{table.sort_values('score').round(2).to_string()}")


if __name__ == "__main__":
    main(sys.argv[1:])
