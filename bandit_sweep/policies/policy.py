"""A policy, and how to load one. Public: see docs/policies.md."""

import copy
import dataclasses
import os
import pickle
import warnings
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from bandit_sweep.config.build import build_agent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.core.reward_scale import RewardScale
from bandit_sweep.data import limits
from bandit_sweep.data.text_input import listed, quoted
from bandit_sweep.data.user_tables.frame_table import FrameTable, as_arrow
from bandit_sweep.errors import InputError
from bandit_sweep.features.cells import Cells
from bandit_sweep.features.schema import ParsedRows, Schema
from bandit_sweep.policies.keeper import names_no_users_code
from bandit_sweep.policies.stored import StoredPolicy, read_policy
from bandit_sweep.results.folder import POLICY_FILE, replacing
from bandit_sweep.results.upgrade import upgraded_config
from bandit_sweep.toolkit.base import Choice
from bandit_sweep.toolkit.frozen import exact_probabilities, sampled

_EXPLORED_ROWS = 64  # at a time: a bonus may take a gradient for each row and arm


def load_policy(path: str | os.PathLike[str], *, trust: bool = False) -> "Policy":
    """The policy that `save` wrote, or that in a run's folder.

    One with your own agent or network holds a pickle, which can run any code. It loads only with `trust`.
    """
    file = Path(path).expanduser()
    if file.is_dir() and not (file := file / POLICY_FILE).exists():
        raise InputError(
            f"{path} holds no {POLICY_FILE}: name a saved policy, or the folder runs/RUN of a run that was "
            "played offline or with save_policy=true"
        )
    stored = read_policy(file)
    try:
        safe = isinstance(stored.config, dict) and names_no_users_code(stored.config)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{file} needs an agent that this bandit_sweep lacks ({error}): upgrade it"
        ) from None
    if not (safe or trust):
        raise InputError(
            f"{file} holds a class that is not built in, so loading it runs code. If you trust whoever made "
            "it, pass trust=True, or --trust to the command"
        )
    return Policy(stored)


class Policy:
    """Chooses arms for raw rows, on the CPU. Get one from `load_policy`, or from a result's `policy`."""

    def __init__(self, stored: StoredPolicy) -> None:
        self._stored = dataclasses.replace(stored, learned={})
        self._schema = Schema.from_json(stored.rows)
        self._names = np.array(self._schema.arm_names, object)
        self._scale = RewardScale(*stored.reward_scale[:2]) if stored.reward_scale else None
        problem = dataclasses.replace(Problem(**stored.problem), shape=tuple(stored.problem["shape"]))
        try:
            config = stored.config if isinstance(stored.config, dict) else pickle.loads(stored.config)
            self._agent = build_agent(upgraded_config(config))
            self._agent.check(problem)
            self._agent.start(problem, Lanes((stored.seed,), torch.device("cpu")))
            self._raise_errors()
            self._agent.restore(copy.deepcopy(stored.learned))
        except ImportError as error:
            raise InputError(
                f"the policy's own class cannot be imported ({error}): see PYTHONPATH"
            ) from error
        if problem.arms < len(self._names):  # its state is shaped by its run's pools, but it draws for all
            self._agent.problem = dataclasses.replace(problem, arms=len(self._names))

    def __repr__(self) -> str:
        return f"<Policy of {self._stored.run}: {len(self._names):,} arms, {self._agent.round:,} rounds>"

    def select(
        self, rows: pd.DataFrame, epsilon: float = 0.0, *, explore: bool = False, seed: int | None = None
    ) -> pd.DataFrame:
        """For each row, under its index: the name of an `arm`, and the `propensity` with which it was taken.

        That is the arm with the best predicted reward, or with `explore` the one that the agent's own rule
        takes; but with probability `epsilon`, any arm on offer. Draws are fresh, unless from a `seed`.
        """
        rng = checked_generator(epsilon, seed)
        return pd.DataFrame(self._choose(self._read(rows), epsilon, explore, rng), rows.index, copy=False)

    def update(self, rows: pd.DataFrame, arms: Any, rewards: Any) -> None:
        """Learn, in order, that each row's arm (by name) paid its reward (in your units).

        Nothing is learned if any row is at fault.
        """
        read = self._read(rows)
        slots = torch.from_numpy(self._slots(read, self._one_a_row("arms", arms, rows, read)))
        paid = self._one_a_row("rewards", rewards, rows, read).numbers().copy()
        if (bad := ~(np.abs(paid) <= limits.REWARD)).any():
            row = int(bad.argmax())
            raise InputError(f"{read.where(row)}: its reward is missing, or larger than {limits.REWARD:g}")
        for part, contexts in self._schema.contexts(read):
            _check_finite(read, part, contexts.x[0].flatten(1).square().sum(1).numpy())
        shown = self._scale(torch.from_numpy(paid)) if self._scale else torch.from_numpy(paid)
        self._agent.reseed(generator(self._stored.seed, "policy", self._agent.round))
        with torch.inference_mode():
            for part, contexts in self._schema.contexts(read):
                for event, row in enumerate(range(part.start, part.stop)):
                    self._agent.draw()
                    choice = Choice.from_log(slots[row, None, None])
                    self._agent.update(contexts.event(event), choice, shown[row, None, None])
                    self._raise_errors()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file, which takes the place of any old one only once it is complete."""
        content = dataclasses.replace(self._stored, learned=self._agent.export(0)).as_bytes()
        with replacing(Path(path).expanduser()) as file:
            file.write(content)

    def _read(self, rows: pd.DataFrame) -> ParsedRows:
        if not isinstance(rows, pd.DataFrame):
            raise InputError(
                f"rows should be a pandas DataFrame, not a {type(rows).__name__}; one row is DataFrame([row])"
            )
        return self._schema.read(FrameTable(rows))

    @torch.inference_mode()
    def _choose(
        self, rows: ParsedRows, epsilon: float, explore: bool, rng: np.random.Generator
    ) -> dict[str, NDArray[Any]]:
        arms, propensities, all_exact = np.zeros(rows.size, np.int64), np.zeros(rows.size), True
        for part, contexts in self._schema.contexts(rows, _EXPLORED_ROWS if explore else None):
            probabilities, exact = self._probabilities(contexts, explore, rng)
            pools = rows.pools(part)
            _check_finite(rows, part, probabilities.sum(1))
            all_exact &= exact or epsilon == 1
            if epsilon:
                offered = np.ones_like(probabilities) if pools is None else pools >= 0
                probabilities = (1 - epsilon) * probabilities + epsilon * offered / offered.sum(
                    1, keepdims=True
                )
            sums, each = probabilities.cumsum(1), np.arange(len(probabilities))
            slots = (sums > rng.random((len(sums), 1)) * sums[:, -1:]).argmax(1)
            arms[part] = slots if pools is None else pools[each, slots]
            propensities[part] = probabilities[each, slots].clip(max=1)  # rounding may pass it
        if not all_exact:
            propensities[:] = np.nan
            advice = ". Explore with epsilon instead" if explore else ""
            warnings.warn(
                "this agent's own rule draws at random, with probabilities that are not known, so the "
                f"propensities are left empty and a log of these choices cannot be judged{advice}",
                stacklevel=4,
            )
        return {"arm": self._names[arms], "propensity": propensities}

    def _probabilities(self, contexts: Contexts, explore: bool, rng: np.random.Generator) -> tuple[Any, bool]:
        """[rows, slots], and whether they are exact. If not, they are 1 for one draw of the rule."""
        exact = exact_probabilities(self._agent, contexts, explore)
        if exact is not None:
            return exact[0].numpy(), True
        self._agent.reseed(rng)
        chosen = sampled(self._agent, contexts)
        self._raise_errors()
        return chosen[0].numpy(), self._agent.chose_without_drawing()

    def _one_a_row(self, name: str, values: Any, rows: pd.DataFrame, read: ParsedRows) -> Cells:
        if getattr(values, "ndim", 1) > 1:
            raise InputError(f"{name} should be one column, such as chosen['arm'], not a table of them")
        column = pd.Series(values.numpy(force=True) if torch.is_tensor(values) else values)
        if len(column) != len(rows):
            raise InputError(
                f"{name} should have a value for each of the {len(rows):,} rows, not {len(column):,}"
            )
        index = column.index
        if isinstance(values, pd.Series) and not index.equals(rows.index) and set(index) == set(rows.index):
            raise InputError(
                f"{name} has the rows' index in another order: pass {name}.loc[rows.index] to match them by "
                f"index, or {name}.to_numpy() by position"
            )
        return Cells(name, as_arrow(column), self._schema.saved, read.where)

    def _slots(self, rows: ParsedRows, names: Cells) -> NDArray[np.int64]:
        arms = names.places(self._schema.arms)
        slots = arms if rows.offers is None or (arms < 0).any() else rows.offers.slots_of(arms)
        if (slots < 0).any():
            row = int((slots < 0).argmax())
            name, known = quoted(str(names.array[row].as_py())), listed(self._schema.arm_names)
            if arms[row] < 0:
                raise InputError(f"{rows.where(row)}: the policy has no arm {name}; it has {known}")
            raise InputError(f"{rows.where(row)}: the arm {name} was not on offer")
        return slots

    def _raise_errors(self) -> None:
        """What a user's agent raised. In a run that ends its lane, but a policy can be asked again."""
        if self._agent.causes:
            self._agent.errors.clear()
            raise self._agent.causes.pop(0)


def checked_generator(epsilon: float, seed: int | None) -> np.random.Generator:
    if isinstance(epsilon, bool) or not (isinstance(epsilon, Real) and 0 <= epsilon <= 1):
        raise InputError(f"epsilon={epsilon}: should be a probability, from 0 to 1")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"seed={seed}: should be a whole number from 0")
    return np.random.default_rng(seed)


def _check_finite(rows: ParsedRows, part: slice, sums: NDArray[Any]) -> None:
    if not (finite := np.isfinite(sums)).all():
        raise InputError(
            f"{rows.where(part.start + int(finite.argmin()))}: the policy gets no finite result: a number is "
            "far too large, or the model diverged"
        )
