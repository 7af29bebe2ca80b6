"""Auto learns what the arms' means say first, and trusts the features only as far as they have earned it.

    score = trust * the contexts' score + (1 - trust) * the pooled model's bound + three further bonuses
    the contexts' score = (1 - caution) * the blend's score + caution * the clustered model's bound

    pooled.py        the cautious model: each arm's mean, and slopes that all arms share
    blend.py         the flexible model: a learnt blend of seven predictors
    discriminant.py  one of those predictors. The others are in `models/`
    bonuses.py       what the blend adds to its predictions, to explore
    clustered.py     the model in between: arms may differ a little from one cluster of contexts to another
    trust.py         how the three models are weighed
    safe_arm.py      what is added to explore where the favourite arm has no noise
    agent.py         the agent that plays them, fits them to a log, and updates them in a policy

A round's formulas are functions of their arguments alone, so on the CPU each is one call of a kernel.
`models/fused_formulas` says what they may use.
"""

from bandit_sweep.agents.auto.agent import Auto

__all__ = ["Auto"]
