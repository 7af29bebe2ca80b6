"""Made-up logs of the kinds that mislead, and sound ones, each with the truth about today.

A kind is a function of a `Draw`, which varies its sizes and effects, or gives the typical ones.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

VISITORS = 4_000  # on whom a policy's true value is taken


class Draw:
    def __init__(self, seed, typical=False):
        self.rng, self._typical = np.random.default_rng([seed, 7]), typical

    def __call__(self, typical, low, high):
        return typical if self._typical else self.rng.uniform(low, high)

    def size(self, typical, low, high):
        return round(np.exp(self(np.log(typical), np.log(low), np.log(high))))

    def one_of(self, *options):
        """The first is the typical one."""
        return options[int(self(0, 0, len(options)))]

    def normals(self, rows, count=2):
        return pd.DataFrame(
            self.rng.normal(size=(rows, count)).round(4), columns=[f"x{at}" for at in range(count)]
        )

    def arms(self, chances):
        return (self.rng.random((len(chances), 1)) > chances.cumsum(1)[:, :-1]).sum(1)


class Case(NamedTuple):
    log: pd.DataFrame
    keys: dict  # of `env`
    visitors: pd.DataFrame  # today's
    means: np.ndarray  # [visitors, arms], today
    today: float  # what the logging policy earns today

    @property
    def settings(self):
        return {f"env.{key}": value for key, value in (self.keys | {"path": self.log}).items()}

    def value(self, policy):
        arms = policy.select(self.visitors, seed=0)["arm"].map(
            name_of(np.arange(self.means.shape[1])).tolist().index
        )
        return self.means[np.arange(len(arms)), arms].mean()


def name_of(arms):
    return np.array([chr(ord("A") + arm) if arm < 26 else f"Z{arm}" for arm in range(100)])[arms]


def case_of(draw, x, means, chances=None, told="propensity", pay=None, today=slice(-VISITORS, None)):
    """`means` and `chances` broadcast to [events, arms]. `today` are the events that are like tomorrow's."""
    means = np.broadcast_to(means, (len(x), np.shape(means)[-1]))
    chances = np.broadcast_to(1 / means.shape[1] if chances is None else chances, means.shape)
    shown = np.arange(len(x)), draw.arms(chances)
    paid = pay(shown[1], means[shown]) if pay else 1 * (draw.rng.random(len(x)) < means[shown])
    log, keys = (
        x.assign(arm=name_of(shown[1]), paid=paid),
        {"arm": "arm", "reward": "paid", "features": list(x)},
    )
    if told == "propensity":
        log["chance"] = chances[shown]
    keys |= {"propensity": "chance"} if told == "propensity" else {"logging": told}
    return Case(log, keys, x[today], means[today], (means * chances)[today].sum(1).mean())


def timestamps(draw, events, days=28):
    seconds = np.sort(draw.rng.integers(days * 86_400, size=events))
    return pd.Timestamp("2024-03-04") + pd.to_timedelta(seconds, "s")


def saved(draw, case, how=None):
    """As a file may have it: in order of time, newest first, or shuffled with a column of times."""
    how = how or draw.one_of("in order", "newest first", "timestamps")
    if how == "timestamps":
        log = case.log.assign(when=timestamps(draw, len(case.log))).sample(frac=1, random_state=draw.rng)
        return case._replace(log=log.reset_index(drop=True))
    return case._replace(log=case.log[::-1].reset_index(drop=True)) if how == "newest first" else case


def two(first):
    return np.column_stack([first, 1 - first])


def epsilon_greedy(choices, arms, epsilon):
    return epsilon / arms + (1 - epsilon) * np.eye(arms)[1 * choices]


def stopped_paying(draw, how=None):
    events, high = draw.size(30_000, 8_000, 60_000), draw(0.12, 0.08, 0.16)
    late = np.arange(events) >= events * draw(0.7, 0.5, 0.85)
    before, after = (
        [high, draw(0.05, 0.4 * high, 0.7 * high)],
        [draw(0.04, 0.25 * high, 0.5 * high), draw(0.1, 0.6 * high, high)],
    )
    means = np.where(late[:, None], after, before)
    return saved(draw, case_of(draw, draw.normals(events), means, told="uniform", today=late), how)


def changed_days_ago(draw, days=None):
    """With dates alone, whose levels vary so that each is a unit. The arms may end equal."""
    when, days = timestamps(draw, draw.size(40_000, 15_000, 60_000), 60), days or draw.size(18, 2, 30)
    day, after = (when - when[0].normalize()).days.to_numpy(), draw.one_of([0.15, 0.09, 0.19], [0.14] * 3)
    late = day >= 60 - days
    means = np.where(late[:, None], after, [0.15, 0.24, 0.12]) * draw.rng.uniform(0.7, 1.3, 60)[day, None]
    case = case_of(draw, draw.normals(len(day)), means, told="uniform", today=late)
    return case._replace(log=case.log.assign(date=when.strftime("%Y-%m-%d")))


def fading_novelty(draw, how=None):
    events = draw.size(40_000, 15_000, 60_000)
    novelty = draw(0.16, 0.08, 0.2) * np.exp(-draw(3, 3, 6) * np.linspace(0, 1, events))
    means = [0.15, 0.13, 0.14] + novelty[:, None] * [0, 1, 0]
    return saved(
        draw, case_of(draw, draw.normals(events), means, told="uniform", today=slice(-500, None)), how
    )


def late_rewards(draw):
    """The world is steady, but the best arm's rewards take days to arrive, and the others' take hours."""
    when = timestamps(draw, draw.size(40_000, 15_000, 80_000), draw.size(30, 14, 60))
    days_left, slow = ((when[-1] - when) / pd.Timedelta(days=1)).to_numpy(), draw(2, 0.5, 5)

    def pay(arms, means):
        delays = draw.rng.exponential(np.where(arms == 1, slow, 0.2))
        return 1 * ((draw.rng.random(len(arms)) < means) & (delays < days_left))

    case = case_of(
        draw, draw.normals(len(when)), [0.12, draw(0.17, 0.14, 0.2), 0.12], told="uniform", pay=pay
    )
    return case._replace(log=case.log.assign(when=when))


def improved_logger(draw, how=None):
    events, high = draw.size(50_000, 15_000, 80_000), draw(0.25, 0.2, 0.3)
    x = pd.DataFrame({"age": draw.rng.integers(18, 80, events)})
    band, late = x["age"].between(36, 59).to_numpy(), np.arange(events) >= events * draw(0.9, 0.75, 0.96)
    means = np.column_stack([np.where(band, high, 0.02), np.full(events, draw(0.15, 0.13, 0.17))])
    chances = np.where(late[:, None], epsilon_greedy(~band, 2, draw(0.1, 0.05, 0.3)), 0.5)
    return saved(draw, case_of(draw, x, means, chances, today=late), how)


def decent_logger(draw):
    events, arms, features = draw.size(20_000, 3_000, 30_000), 5, 20
    x, (weights, hunches) = draw.normals(events, features), draw.rng.normal(size=(2, features, arms))
    means = expit(-1.5 + draw(0.7, 0.2, 1) * x.to_numpy() @ weights / features**0.5)
    usual = (x.to_numpy() @ (weights + draw(0.5, 0.1, 1.5) * hunches)).argmax(1)
    return case_of(draw, x, means, epsilon_greedy(usual, arms, 0.25))


def ramped_split(draw, how=None):
    events, low = draw.size(30_000, 3_000, 60_000), draw(0.2, 0.15, 0.48)
    time = np.linspace(0, 1, events)
    time = draw.one_of(time, 1.0 * (time > 0.5))
    rate = draw(0.05, 0.03, 0.15) * (1 + draw(1, 0.3, 1.5) * time)
    chances = two(low + (1 - 2 * low) * time)
    return saved(
        draw, case_of(draw, draw.normals(events), np.column_stack([rate, rate]), chances, "uniform"), how
    )


def targeted_split(draw, share=None):
    x = draw.normals(draw.size(30_000, 3_000, 60_000), 3)
    keen, share = x["x1"].to_numpy() > 0, share or min(1, draw(0.8, 0.52, 1.05))
    rate = draw(0.05, 0.03, 0.15) * (1 + draw(2, 0.5, 3) * keen)
    return case_of(draw, x, np.column_stack([rate, rate]), two(np.where(keen, share, 1 - share)), "uniform")


def leaked_arm(draw):
    events = draw.size(30_000, 8_000, 60_000)
    case = case_of(draw, draw.normals(events), np.full(3, draw(0.01, 0.005, 0.03)), told="uniform")
    earlier = np.where(
        draw.rng.random(events) < draw(0.03, 0, 0.15), name_of(draw.rng.integers(3, size=events)), "none"
    )
    log = case.log.assign(last_clicked=np.where(case.log["paid"], case.log["arm"], earlier))
    visitors = case.visitors.assign(last_clicked=earlier[-VISITORS:])
    return case._replace(log=log, keys=case.keys | {"features": list(visitors)}, visitors=visitors)


def split_by_user(draw):
    users, visits = draw.size(400, 60, 2_000), draw.size(25, 3, 40)
    user = draw.rng.permutation(np.arange(users).repeat(visits))
    rate, arm = draw.rng.beta(1, draw(4, 2, 9), users)[user], draw.rng.integers(2, size=users)[user]
    case = case_of(draw, draw.normals(len(user)), np.column_stack([rate, rate]), np.eye(2)[arm], "uniform")
    return case._replace(log=case.log.assign(user_id=draw.one_of(user, np.char.add("u", user.astype(str)))))


def split_by_school(draw):
    schools, pupils = draw.size(40, 20, 120), draw.size(30, 10, 120)
    school = np.arange(schools).repeat(draw.rng.integers(pupils // 2, pupils * 3 // 2 + 1, schools))
    school = draw.one_of(draw.rng.permutation(school), school)
    level, arm = (
        draw.rng.normal(5, draw(0.7, 0.1, 1), schools)[school],
        draw.rng.permutation(schools)[school] % 2,
    )

    def pay(arms, means):
        return (means + draw.rng.normal(0, 1.5, len(arms))).round(2)

    case = case_of(
        draw, draw.normals(len(school)), np.column_stack([level, level]), np.eye(2)[arm], "uniform", pay
    )
    return case._replace(log=case.log.assign(school=np.char.add("school ", school.astype(str))))


def jackpots(draw):
    events, rare, jackpot = (
        draw.size(60_000, 10_000, 80_000),
        draw(0.004, 0.001, 0.006),
        round(draw(1000, 200, 1500)),
    )

    def pay(arms, _):
        luck = draw.rng.random(len(arms))
        return np.where(
            arms == 0, 10 * (luck < 0.1), np.where(luck < rare, jackpot, 10 * (luck < rare + 0.04))
        )

    return case_of(draw, draw.normals(events), [1, 0.4 + rare * jackpot], told="uniform", pay=pay)


def one_good_mailing(draw):
    """With other outcomes of the same events among its columns."""
    x = draw.normals(events := draw.size(64_000, 5_000, 64_000), 4)
    means = expit(-2.1 + 0.4 * x[["x0"]].to_numpy() + draw(1, 0, 1) * np.array([0.6, 0.4, 0]))
    case = case_of(draw, x, means, told="uniform")
    bought = case.log["paid"] * (draw.rng.random(events) < 0.1)
    seconds = draw.rng.poisson(draw.rng.exponential(10 + 60 * case.log["paid"]))
    return case._replace(log=case.log.assign(bought=bought, seconds=seconds))


def rare_orders(draw):
    rates = 0.006 * (1 + draw(1, 0, 1) * np.array([1.1, 0.5, 0]))

    def pay(arms, _):
        return (draw.rng.random(len(arms)) < rates[arms]) * draw.rng.lognormal(
            np.log(115) - 0.32, 0.8, len(arms)
        ).round(2)

    return case_of(
        draw, draw.normals(draw.size(64_000, 15_000, 64_000), 4), 115 * rates, told="uniform", pay=pay
    )


def useless_features(draw):
    means = 0.02 + draw(0.025, 0, 0.03) * np.linspace(0, 1, 4)
    return case_of(draw, draw.normals(draw.size(20_000, 5_000, 40_000), 20), means, told="uniform")


def plain_test(draw):
    """Of two or three arms, of which one is better for everyone."""
    means = [0.1, 0.1 + draw(0.02, 0.005, 0.04), 0.1][: draw.one_of(2, 3)]
    return case_of(draw, draw.normals(draw.size(10_000, 2_000, 20_000)), means, told="uniform")


def uneven_split(draw):
    share, means = draw(2 / 3, 0.55, 0.9), [0.1, 0.1 + draw.one_of(draw(0.03, -0.03, 0.04), 0)]
    return case_of(draw, draw.normals(draw.size(20_000, 3_000, 40_000)), means, [share, 1 - share], "fixed")


def shop(draw):
    events = draw.size(20_000, 2_000, 30_000)
    x = pd.DataFrame(
        {"age": draw.rng.integers(18, 80, events), "country": draw.rng.choice(["de", "es", "fr"], events)}
    )
    means = np.column_stack([0.5 - x["age"] / 200, x["age"] / 150, 0.1 + 0.5 * (x["country"] == "es")])
    means = 0.3 + draw(1, 0.1, 1) * (means - 0.3)
    return case_of(draw, x, means, epsilon_greedy(x["age"].to_numpy() > 45, 3, 0.2))


def timestamp_feature(draw):
    case = shop(draw)
    log = case.log.assign(when=timestamps(draw, len(case.log)).strftime("%Y-%m-%dT%H:%M:%S"))
    visitors = case.visitors.assign(when=timestamps(draw, len(case.visitors)) + pd.Timedelta(days=90))
    return case._replace(log=log, keys=case.keys | {"features": list(visitors)}, visitors=visitors)


def leaked_reward(draw):
    case = shop(draw)
    noise = draw.rng.exponential(8, len(case.log))
    log = case.log.assign(seconds=(draw(30, 8, 50) * case.log["paid"] + noise).round(1))
    visitors = case.visitors.assign(seconds=noise[-VISITORS:])
    return case._replace(log=log, keys=case.keys | {"features": list(visitors)}, visitors=visitors)


def logistic(draw, arms=4, rate=0.2, least=None, events=(4_000, 1_000, 12_000)):
    """`least` is a skilled logging policy's least propensity."""
    x, (weights, hunches) = draw.normals(draw.size(*events), 4), draw.rng.normal(size=(2, 4, arms))
    means = expit(logit(rate) + draw(0.4, 0.05, 0.5) * x.to_numpy() @ weights / 2)
    skilled = softmax(x.to_numpy() @ (weights + 2 * hunches), axis=1)
    return case_of(draw, x, means, None if least is None else least + (1 - arms * least) * skilled)


def skilled_logger(draw):
    return logistic(draw, least=draw.one_of(0.03, 0.003, 0), events=(10_000, 5_000, 30_000))


def many_arms(draw):
    return logistic(draw, arms=30, rate=0.05, events=(30_000, 15_000, 60_000))


def busy_log(draw):
    """With times, a base rate that moves, users who come back, and columns that describe the shown arm."""
    case = logistic(draw, events=(8_000, 3_000, 20_000))
    log, events = case.log, len(case.log)
    when, user = timestamps(draw, events), draw.rng.integers(events // 5, size=events)
    luck = 0.05 * np.linspace(0, 1, events) + 0.05 * (when.day_of_week >= 5) + 0.1 * (user % 3 == 0)
    log["paid"] |= draw.rng.random(events) < luck
    price = log["arm"].map({"A": 5, "B": 9, "C": 12, "D": 20})
    extras = {"when": when, "user": user, "price": price, "revenue": price * log["paid"]}
    return case._replace(log=log.assign(**extras, region=draw.rng.zipf(1.3, events) % 40))


def equal_arms(draw):
    arms = draw.one_of(2, 3, 10)
    return case_of(draw, draw.normals(draw.size(10_000, 2_000, 20_000)), np.full(arms, draw(0.1, 0.03, 0.3)))


MISLEADING = [stopped_paying, improved_logger, ramped_split, targeted_split, leaked_arm, leaked_reward]
MISLEADING += [split_by_user, split_by_school, changed_days_ago, fading_novelty, late_rewards]
SOUND = [
    decent_logger,
    jackpots,
    one_good_mailing,
    rare_orders,
    useless_features,
    uneven_split,
    timestamp_feature,
]
SOUND += [shop, logistic, skilled_logger, many_arms, busy_log, plain_test, equal_arms]
