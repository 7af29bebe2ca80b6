"""A scoreboard for each kind of evaluation. It holds all that the report does differently for that kind."""

import math
from functools import cache, cached_property, lru_cache, reduce
from statistics import NormalDist
from typing import Any

import numpy as np

from bandit_sweep.core.evaluations import LIVE, OFFLINE, REPLAY, SINGLE_ARM, Evaluation
from bandit_sweep.core.trends import Trend
from bandit_sweep.report.analysis import replay_intervals, statistics
from bandit_sweep.report.analysis.grouping import Contender, StoredProblem, StoredRun, Trial
from bandit_sweep.report.analysis.lasting import why_not_lasting
from bandit_sweep.report.analysis.offline_intervals import Terms, Units, mean_over_units, terms_of
from bandit_sweep.report.analysis.replay_intervals import FEWEST_CLICKS, Accepted, with_log_error
from bandit_sweep.report.analysis.scores import Cell, Scoreboard
from bandit_sweep.report.analysis.statistics import Estimate, Floats

BEST_SINGLE_ARM = "best single arm"


class LiveScoreboard(Scoreboard):
    metric = metric_name = "regret"
    measure = "final regret (lower is better)"
    axis_labels = ("round", "cumulative regret")
    drawn_from = ("regret", "reward", "measure")

    def p_value(self, difference: Estimate, cells: list[Cell]) -> float:
        """A difference that is the same under every seed may be so by chance, if it is of a few mistakes.

        It is then tested as if it varied by the largest regret of one round.
        """
        if difference.error or not difference.mean:
            return difference.p_value
        regrets = (cell.first_run.columns({"regret"}.__contains__)["regret"] for cell in cells)
        error = max(float(one.max()) for one in regrets) / math.sqrt(difference.freedom + 1)
        return min(
            difference.p_value, difference._replace(error=error or 1e-9 * abs(difference.mean)).p_value
        )


class LogScoreboard(Scoreboard):
    """Scores are in the log's own units, and are compared with the logging policy's."""

    metric, metric_name = "value", "mean reward"
    measure = "reward an event (higher is better)"
    drawn_from = ("reward", "measure")
    sign, noisy_share = -1, 0.2

    @property
    def scorable(self) -> bool:
        return self.horizon > 0 and self.log.clicks > 0

    @property
    def baseline(self) -> float:
        return self.logging.mean if self.logging else self.log.uniform_ctr

    @property
    def faults(self) -> list[str]:
        return list(self.log.faults)

    @property
    def _obstacle(self) -> str:
        """Why no significance test can be made on this log, or "" if one can."""
        if self.faults:
            return "the log misleads"
        return (
            f"the log has fewer than {self.log.rewarded(FEWEST_CLICKS)}"
            if self._rewarded < FEWEST_CLICKS
            else ""
        )

    @property
    def _rewarded(self) -> int:
        """How many of the events that count have a reward other than 0."""
        return self.log.clicks

    def _about_the_log(self) -> str:
        dependence = self.log.dependence
        gaps = "".join(f" Note that {gap}." for gap in self.log.gaps)
        return (f" In intervals, {dependence}." if dependence else "") + gaps

    def _tuning_widening(self, cell: Cell) -> float:
        """Bonferroni's widening for choosing the best trial on one log. Equal trials count once."""
        scores = {tuple(map(self.score, trial.runs.values())) for trial in cell.contender.trials}
        quantile = NormalDist().inv_cdf
        return quantile(statistics.ALPHA / 2 / len(scores)) / quantile(statistics.ALPHA / 2)


class ReplayScoreboard(LogScoreboard):
    axis_labels = ("accepted rounds", "mean reward so far")
    caveat = "Replay intervals include the log's sampling error, and rewards include the cost of learning."
    curve_points = 40  # each costs a pass over the accepted events

    def __init__(self, problem: StoredProblem) -> None:
        self._accepted = cache(self._read_accepted)
        super().__init__(problem)

    @property
    def extent(self) -> str:
        return (
            f"Replay of {self.log.events:,} events, with {self.log.rewarded(self.log.clicks)}, "
            f"compared at {self.horizon:,} accepted rounds, which every run reached. Uniform choices earn "
            f"about {self.log.uniform_ctr:.4g}.{self._about_the_log()}"
        )

    @cached_property
    def logging(self) -> Estimate | None:
        """Over the part of the log that the runs read."""
        log, events = self.log, self.log.events
        if not self.scorable or log.logging_mean is None:
            return None
        mean, read = log.logging_mean, self._events_read
        if read < events:
            ends, sums = log.reward_sums
            mean = float(np.interp(read, ends, sums)) / read
        return Estimate(mean, log.logging_se * math.sqrt(events / read), max(1, log.units - 1))

    @cached_property
    def _events_read(self) -> float:
        """How far the runs got in the log. The logging policy is scored on that same period."""
        ends = [self._accepted(cell).events[:, -1].mean() + 1 for cell in self.cells if cell.runs]
        early = self.log.reward_sums and ends and np.mean(ends) < 0.98 * self.log.events
        return float(np.mean(ends) if early else self.log.events)

    def final(self, run: StoredRun) -> float:
        return float(self.curves(run)[self.metric][-1])

    def estimate(self, cell: Cell, scores: Floats, rounds: int) -> Estimate:
        estimate = super().estimate(cell, scores, rounds)
        if not len(scores):
            return estimate
        if len(scores) == 1:  # the log's error remains
            estimate = Estimate(estimate.mean, 0.0, 1)
        accepted = self._accepted(cell).part(rounds=rounds)
        return with_log_error(estimate, self._click_reward, accepted, widening=self._tuning_widening(cell))

    def band(self, cell: Cell, column: str) -> Floats:
        if column != self.metric:
            return super().band(cell, column)
        at_points = zip(cell.curves(column).T, self.points, strict=True)
        return np.array([self.estimate(cell, *at).half_width for at in at_points])

    def lift(self, cell: Cell) -> tuple[Estimate, str]:
        assert self.logging
        gain = replay_intervals.lift(cell.estimate, self._accepted(cell), self.logging, self._events_read)
        return gain, self._obstacle

    def widened(self, difference: Estimate, pair: list[Cell], seeds: list[int]) -> tuple[Estimate, str]:
        if len(seeds) < 2:
            return super().widened(difference, pair, seeds)
        first, second = (self._accepted(c).part([*map(list(c.runs).index, seeds)]) for c in pair)
        few = replay_intervals.distinct_clicks(first, second) < FEWEST_CLICKS
        widening = max(map(self._tuning_widening, pair))
        widened = with_log_error(difference, self._click_reward, first, second, widening)
        return widened, f"they met fewer than {self.log.rewarded(FEWEST_CLICKS)}" if few else self._obstacle

    @cached_property
    def _click_reward(self) -> float:
        """What a click pays: the range of the accepted rewards, or of the log's if those are all equal."""
        ranges = [np.ptp(self._accepted(cell).rewards) for cell in self.cells if cell.runs]
        return float(max(ranges, default=0) or np.ptp(self.log.reward_range))

    def _read_accepted(self, cell: Cell) -> Accepted:
        wanted = {"event", "time_order", "reward", "unit"}.__contains__
        runs = [run.columns(wanted) for run in cell.runs.values()]
        events = np.array([run.get("time_order", run["event"])[: self.horizon] for run in runs], np.int64)
        rewards = np.array([run["reward"][: self.horizon] for run in runs], float)
        named = all("unit" in run for run in runs)
        units = np.array([run["unit"][: self.horizon] for run in runs], np.int64) if named else events
        return Accepted(events, rewards, units)


class OfflineScoreboard(LogScoreboard):
    """Every run has a term for the same events, so one seed gives an interval, and differences are paired."""

    axis_labels = ("events judged", "estimated mean reward so far")
    over = "the log's events"
    caveat = "Offline values are doubly robust estimates for policies that no longer explore."
    tuning = "A tuned agent has its best trial's score, and an interval widened for that choice."

    def __init__(self, problem: StoredProblem) -> None:
        self._terms_of = lru_cache(maxsize=32)(self._read_terms)  # bounded, as each is as long as the log
        super().__init__(problem)

    @property
    def extent(self) -> str:
        return (
            f"Offline evaluation on {self.horizon:,} of {self.log.events:,} events, with "
            f"{self.log.rewarded(self._rewarded)}.{self._about_the_log()}"
        )

    @cached_property
    def logging(self) -> Estimate | None:
        return mean_over_units(*self._log) if self.scorable else None

    def choices(self, losses: Floats) -> list[int | None]:
        """All seeds share the log, so cross-fitting has no held-out data: each takes the best trial."""
        return [statistics.best_setting(losses)] * len(losses)

    def terms(self, cell: Cell, seeds: list[int] | None = None) -> Terms:
        return self._terms_of(tuple(cell.runs[seed] for seed in seeds or cell.runs), self._prefix(cell))

    def lifts_by_period(self, cell: Cell) -> Trend | None:
        """Of the whole log, as a mean over the seeds. None if an earlier release played its runs."""
        found = [run.record.get("policy") for run in cell.runs.values()]
        if not (self.log.periods and found and all(found)):
            return None
        return Trend(*np.mean([one[f"{self._prefix(cell)}lifts"] for one in found if one], 0))

    @cached_property
    def single_arm(self) -> Cell | None:
        """Under a seed, every agent's run holds the same terms for it."""
        cells = [cell for cell in self.cells if cell.complete]
        if not cells or any(self.lifts_by_period(cell) is None for cell in cells):
            return None
        runs = max((cell.runs for cell in cells), key=len)
        contender = Contender(BEST_SINGLE_ARM, [Trial({}, runs)], [], {}, BEST_SINGLE_ARM)
        return Cell(self, contender, runs, None)

    def _prefix(self, cell: Cell) -> str:
        return SINGLE_ARM if cell.contender.agent == BEST_SINGLE_ARM else ""

    def estimate(self, cell: Cell, scores: Floats, rounds: int) -> Estimate:
        if not len(scores):
            return Estimate(math.nan)
        terms = self.terms(cell)
        return self._mean(terms.values, terms.extra_variance, [cell])

    def band(self, cell: Cell, column: str) -> Floats:
        """The final interval, scaled at each point by the share of the terms' variance up to there."""
        values = self.terms(cell).values
        squares = np.square(values - values.mean()).cumsum()[self.points.clip(max=len(values)) - 1]
        shares = squares / squares[-1] if squares[-1] else self.points / self.horizon
        return np.asarray(cell.estimate.half_width * np.sqrt(shares) * self.horizon / self.points)

    def lift(self, cell: Cell) -> tuple[Estimate, str]:
        terms = self.terms(cell)
        gain = self._mean(terms.values - self._log[0], terms.extra_variance, [cell])
        obstacle, lifts = self._obstacle or terms.weights.obstacle, self.lifts_by_period(cell)
        if not obstacle and lifts and gain.mean > gain.half_width:
            obstacle = why_not_lasting(lifts, self.log)
        return gain, obstacle

    def over_single_arm(self, cell: Cell) -> Estimate:
        assert self.single_arm
        own, arm = self.terms(cell), self.terms(self.single_arm)
        return self._mean(own.values - arm.values, own.extra_variance + arm.extra_variance, [cell])

    def lift_of_kept_arm(self) -> Estimate:
        """As if every fold had played the arm that the whole log chose. That choice flatters it."""
        assert self.single_arm
        names, runs = (f"{SINGLE_ARM}reward", f"{SINGLE_ARM}shift"), self.single_arm.runs.values()
        terms = sum(self._columns(run, {name})[name] for run in runs for name in names) / len(runs)
        return mean_over_units(terms - self._log[0], self._log[1])

    def widened(self, difference: Estimate, pair: list[Cell], seeds: list[int]) -> tuple[Estimate, str]:
        if not seeds:
            return difference, "no shared seed"
        first, second = (self.terms(cell, seeds) for cell in pair)
        differences = first.values - second.values
        extra_variance = first.extra_variance + second.extra_variance if differences.any() else 0.0
        unjudged = "the log cannot judge both" if first.weights.obstacle or second.weights.obstacle else ""
        return self._mean(differences, extra_variance, pair), self._obstacle or unjudged

    def _mean(self, values: Floats, extra_variance: float, cells: list[Cell]) -> Estimate:
        estimate = mean_over_units(values, self._log[1], extra_variance)
        rounding = 1e-9 * np.abs(self.log.reward_range).max()
        mean = estimate.mean if abs(estimate.mean) > rounding else 0.0
        return Estimate(mean, estimate.error * max(map(self._tuning_widening, cells)), estimate.freedom)

    @cached_property
    def _log(self) -> tuple[Floats, Units]:
        """The judged events' rewards, and their units."""
        runs = (run for run in self.problem.runs if run.finished)
        columns = self._columns(max(runs, key=lambda run: "policy" in run.record), {"logged_reward", "unit"})
        units = np.unique(columns["unit"], return_inverse=True)[1] if "unit" in columns else None
        return columns["logged_reward"], units

    @property
    def _rewarded(self) -> int:
        return int(np.count_nonzero(self._log[0]))

    def _columns(self, run: StoredRun, names: set[str]) -> dict[str, Any]:
        columns = run.columns((names | {"event"} if self._shared_events is not None else names).__contains__)
        if self._shared_events is None:
            return columns
        rows = np.intersect1d(columns["event"], self._shared_events, return_indices=True)[1]
        return {name: values[rows] for name, values in columns.items()}

    @cached_property
    def _shared_events(self) -> Any:
        """Runs of different code may have judged different events, and are compared on those that all did."""
        runs = {run.record["code"]: run for run in self.problem.runs if run.finished}.values()
        if len(runs) < 2:
            return None
        return reduce(np.intersect1d, (run.columns({"event"}.__contains__)["event"] for run in runs))

    def _read_terms(self, runs: tuple[StoredRun, ...], prefix: str) -> Terms:
        names = {prefix + name: name for name in ("reward", "weight", "shift")}
        read = (self._columns(run, set(names)) for run in runs)
        columns = ({name: one[stored] for stored, name in names.items()} for one in read)
        return terms_of(columns, *self._log, self.log.least_propensity, float(np.ptp(self.log.reward_range)))


SCOREBOARDS: dict[Evaluation, type[Scoreboard]] = {
    LIVE: LiveScoreboard,
    REPLAY: ReplayScoreboard,
    OFFLINE: OfflineScoreboard,
}
