"""A policy, and how to load one. Public: see docs/policies.md."""

import copy
import dataclasses
import os
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch

from bandit_sweep.core.reward_scale import RewardScale
from bandit_sweep.data.user_tables.frame_table import FrameTable
from bandit_sweep.data.user_tables.raw_table import RawTable
from bandit_sweep.errors import InputError
from bandit_sweep.features.encoder import name_or_folder
from bandit_sweep.features.schema import OffersColumn, ParsedRows, Schema
from bandit_sweep.features.users import looked_up_in
from bandit_sweep.policies import arguments
from bandit_sweep.policies.keeper import names_no_users_code
from bandit_sweep.policies.kept_rows import refuse_rows
from bandit_sweep.policies.saving import save_file
from bandit_sweep.policies.served_agent import ServedAgent, restored_agent
from bandit_sweep.policies.stored import StoredPolicy, read_policy
from bandit_sweep.results.folder import POLICY_FILE, Folder

UsersTable: TypeAlias = str | os.PathLike[str] | pd.DataFrame | None


def load_policy(
    path: str | os.PathLike[str],
    *,
    users: UsersTable = None,
    encoder: str | os.PathLike[str] | None = None,
    trust: bool = False,
) -> "Policy":
    """The policy that `save` wrote, or that in a run's folder. Users are looked up in `users`, and `encoder`
    says where the encoder of its text is now.

    One with your own agent or network holds a pickle, which can run any code. It loads only with `trust`.
    """
    file = Path(path).expanduser()
    if Folder(file).marker.is_file():
        raise InputError(f"{path} is a sweep's folder: use bandit_sweep.load(FOLDER).policy()")
    if file.name == POLICY_FILE and file.with_name("run.json").exists():
        file = path = file.parent
    if file.is_dir() and not (file := file / POLICY_FILE).exists():
        raise InputError(
            f"{path} holds no {POLICY_FILE}: name a saved policy, or the folder runs/RUN of a run that was "
            "played offline or with save_policy=true. An agent that stores rows also needs keep_rows=true, "
            "and the sweep warns of any other that keeps no policy"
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
    policy = Policy(stored, users, encoder)
    policy._came_with_users = users is None and (stored.rows["users"] or {}).get("names") is not None
    return policy


class Policy:
    """Chooses arms for raw rows, on the CPU. Get one from `load_policy`, or from a result's `policy`.

    Threads may share it: their calls take turns.
    """

    def __init__(
        self, stored: StoredPolicy, users: UsersTable = None, encoder: str | os.PathLike[str] | None = None
    ) -> None:
        self._stored = dataclasses.replace(stored, rows={}, learned={}, new_arms={}, pricing=None)
        self._scale = RewardScale(*stored.reward_scale[:2]) if stored.reward_scale else None
        self._lock, self._told = threading.RLock(), set[str]()
        self._agent, self._came_with_users = restored_agent(stored), False
        self._serve_as(
            ServedAgent(self._agent, Schema.from_json(stored.rows), stored.new_arms, stored.pricing)
        )
        if encoder is not None:
            self._embed_with(encoder)
        if users is not None:
            self._look_up_in(users, {})

    def __repr__(self) -> str:
        pricing = self._served.pricing
        price = f", cost at a price of {pricing.reward_price(self._scale):.4g}" if pricing else ""
        return (
            f"<Policy of {self._stored.run}: {len(self._names):,} arms, {self._agent.round:,} rounds{price}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self._as_stored(keep_rows=True),)

    def select(
        self,
        rows: pd.DataFrame,
        epsilon: float = 0.0,
        *,
        offered: Any = None,
        explore: bool = False,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """For each row, under its index: the name of an `arm`, and the `propensity` with which it was taken.

        That is the arm with the best predicted reward, less the price of any cost, or with `explore` the one
        that the agent's own rule takes; but with probability `epsilon`, any arm on offer. `offered` names the
        arms to choose among. Draws are fresh, unless from a `seed`.
        """
        rng = arguments.checked_generator(epsilon, seed)
        with self._lock:
            read = self._read(_as_table(rows), "needed" if offered is None else "optional")
            if offered is not None:
                read = arguments.with_offered(offered, rows, read, self._schema)
            return pd.DataFrame(self._choose(read, epsilon, explore, rng), rows.index, copy=False)

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        """For each row, under its index: every arm's expected reward, in your units."""
        with self._lock, self._served.lent_generators():
            predicted, names = self._served.predict(self._read(_as_table(rows), "ignored")), self._names
        if predicted is None:
            raise InputError(
                f"the agent of {self._stored.run} predicts no rewards: it only chooses, in select"
            )
        low, high = self._scale or (0, 1)
        return pd.DataFrame(low + (high - low) * predicted, rows.index, list(names), copy=False)

    def update(
        self, rows: pd.DataFrame, arms: Any, rewards: Any, propensities: Any = None, *, costs: Any = None
    ) -> None:
        """Learn that each row's arm (by name), which was taken with that propensity, paid its reward.

        Rewards are in your units, before any cost is taken off. Without `costs`, each is taken to be as the
        policy expected. Nothing is learned if any row is at fault.
        """
        with self._lock:
            read, schema = self._read(_as_table(rows), "optional"), self._schema
            slots = arguments.slots_of(arguments.one_a_row("arms", arms, rows, read, schema), read, schema)
            cells = arguments.one_a_row("rewards", rewards, rows, read, schema)
            paid = torch.tensor(arguments.checked_rewards(cells, self._stored.reward_limits))
            chances = np.full(read.size, np.nan)
            if propensities is not None:
                cells = arguments.one_a_row("propensities", propensities, rows, read, schema)
                chances = arguments.checked_propensities(cells)
            if costs is not None:
                costs = arguments.checked_costs(arguments.one_a_row("costs", costs, rows, read, schema))
            shown = self._scale(paid) if self._scale else paid
            with self._served.lent_generators():
                self._served.learn_with_costs(read, slots, shown, chances, costs)

    def add_arms(self, names_or_items: Any) -> None:
        """Add arms by name, or as a frame like `env.items`. An item that it has takes the new features."""
        with self._lock:
            schema, doubts = arguments.with_new_arms(names_or_items, self._schema)
            if self._served.pricing and schema.new_arms:
                raise InputError(
                    "this policy weighs costs, and a new arm's is unknown. Give the table that arm's "
                    "rewards and costs, which may be empty in most rows, and run again"
                )
            self._tell(doubts, stacklevel=3)
            self._serve(schema)

    def save(self, path: str | os.PathLike[str], *, keep_rows: bool = False) -> None:
        """Write one file, which takes the place of any old one only once it is complete.

        It holds no training row and no user's record, unless `keep_rows`.
        """
        with self._lock:
            save_file(Path(path).expanduser(), self._as_stored(keep_rows).as_bytes())
        if self._came_with_users and not keep_rows:
            warnings.warn(
                "the new file lacks the users' records that the loaded one had: load it with users=, or save "
                "it with keep_rows=True",
                stacklevel=2,
            )

    def _as_stored(self, keep_rows: bool) -> StoredPolicy:
        with self._lock, self._served.lent_generators():
            agent, schema, new_arms = self._agent, self._schema, copy.deepcopy(self._served.new_arms.export())
            stored = dataclasses.replace(
                self._stored, learned=agent.export(0), new_arms=new_arms, pricing=self._pricing()
            )
        if keep_rows:
            return dataclasses.replace(stored, rows=schema.as_json())
        rows, learned = schema.without_records().as_json(), agent.without_rows(stored.learned)
        stored = dataclasses.replace(stored, rows=rows, learned=learned, reads_rows=False)
        refuse_rows(agent, stored)
        return stored

    def _serve(self, schema: Schema) -> None:
        self._serve_as(ServedAgent(self._agent, schema, self._served.new_arms.export(), self._pricing()))

    def _serve_as(self, served: ServedAgent) -> None:
        self._served, self._schema, self._names = (
            served,
            served.schema,
            pd.Series(served.schema.arm_names).array,
        )

    def _pricing(self) -> dict[str, Any] | None:
        return self._served.pricing.as_json() if self._served.pricing else None

    def _embed_with(self, encoder: str | os.PathLike[str]) -> None:
        schema = self._schema.with_encoder(name_or_folder(os.fspath(encoder)))
        self._serve(schema)

    def _look_up_in(self, users: UsersTable, file_keys: Mapping[str, Any]) -> None:
        schema = self._schema
        if schema.users is None:
            raise InputError("this policy looks no user up, as its run had no env.users")
        found, doubts = looked_up_in(users, schema.users, schema.kinds, schema.saved, file_keys)
        self._tell(doubts, stacklevel=5)
        self._serve(dataclasses.replace(schema, users=found))

    def _read(self, table: RawTable, offers: OffersColumn = "needed") -> ParsedRows:
        read = self._schema.read(table, offers)
        self._tell(read.doubts, stacklevel=4)
        return read

    def _tell(self, doubts: Mapping[str, str], stacklevel: int) -> None:
        """Once for each column."""
        for column, doubt in doubts.items():
            if column not in self._told:
                self._told.add(column)
                warnings.warn(doubt, stacklevel=stacklevel)

    def _choose(
        self, rows: ParsedRows, epsilon: float, explore: bool, rng: np.random.Generator
    ) -> dict[str, Any]:
        with self._served.lent_generators():
            arms, propensities = self._served.choose(rows, epsilon, explore, rng)
        if rows.size and np.isnan(propensities[0]):
            advice = ". Explore with epsilon instead" if explore else ""
            warnings.warn(
                "this agent's own rule draws at random, with probabilities that are not known, so the "
                f"propensities are left empty and a log of these choices cannot be judged{advice}",
                stacklevel=3,
            )
        return {"arm": self._names.take(arms), "propensity": propensities}


def file_content(stored: StoredPolicy, keep_rows: bool) -> bytes:
    """What a sweep writes for a policy that it has just taken from its game."""
    return (stored if keep_rows else Policy(stored)._as_stored(keep_rows=False)).as_bytes()


def _as_table(rows: pd.DataFrame) -> FrameTable:
    if not isinstance(rows, pd.DataFrame):
        raise InputError(
            f"rows should be a pandas DataFrame, not a {type(rows).__name__}; one row is DataFrame([row])"
        )
    return FrameTable(rows)
