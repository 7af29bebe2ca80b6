"""A policy's agent at work: it chooses, predicts and learns for rows that have been read."""

import copy
import dataclasses
import pickle
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bandit_sweep.config.build import build_agent
from bandit_sweep.core.contexts import Contexts, Problem
from bandit_sweep.core.global_generators import GlobalStream, drew_since_seeding, key_of, seed_globals
from bandit_sweep.core.lanes import Lanes, generator
from bandit_sweep.errors import InputError
from bandit_sweep.features.schema import ParsedRows, Schema
from bandit_sweep.policies.event_weights import event_weights
from bandit_sweep.policies.new_arms import NewArms
from bandit_sweep.policies.pricing import Pricing
from bandit_sweep.policies.stored import StoredPolicy
from bandit_sweep.results.upgrade import upgraded_config
from bandit_sweep.toolkit.base import Choice, LaneAgent
from bandit_sweep.toolkit.frozen import exact_probabilities, sampled

_EXPLORED_ROWS = 64  # at a time: a bonus may take a gradient for each row and arm
_BATCH_ROWS, _BATCH_CELLS = 20_000, 2**24  # A longer update is learnt in parts of this size.


def restored_agent(stored: StoredPolicy, untrained: bool = False) -> LaneAgent:
    problem = dataclasses.replace(Problem(**stored.problem), shape=tuple(stored.problem["shape"]))

    def lent(*name: object) -> AbstractContextManager[None]:
        return nullcontext() if isinstance(stored.config, dict) else GlobalStream(*name)

    try:
        with lent("import"):
            config = stored.config if isinstance(stored.config, dict) else pickle.loads(stored.config)
        with lent(stored.seed, "agent"):  # as in its run, so that `start` draws the same constants
            agent = build_agent(upgraded_config(config))
            with lent("building"):
                agent.check(problem)
            agent.start(problem, Lanes((stored.seed,), torch.device("cpu")))
            _raise_errors(agent)
            if untrained:
                return agent
            agent.restore(copy.deepcopy(stored.learned))
    except ImportError as error:
        raise InputError(f"the policy's own class cannot be imported ({error}): see PYTHONPATH") from error
    if not stored.reads_rows:
        agent.stop_reading_rows()
    return agent


class ServedAgent:
    """Rewards are on the agent's scale here."""

    def __init__(
        self, agent: LaneAgent, schema: Schema, new_arms: dict[str, Any], pricing: dict[str, Any] | None
    ) -> None:
        self.agent, self.schema = agent, schema
        self.pricing = Pricing(agent, copy.deepcopy(pricing)) if pricing else None
        self.new_arms = NewArms(agent, len(schema.arm_names) - schema.new_arms, schema.new_arms, new_arms)

    def lent_generators(self) -> AbstractContextManager[None]:
        """The global ones, for a user's agent. It is entered around each of the other methods."""
        agent = self.agent
        return (
            nullcontext() if agent.is_built_in else GlobalStream(agent.lanes.seeds[0], "policy", agent.round)
        )

    @torch.inference_mode()
    def choose(
        self, rows: ParsedRows, epsilon: float, explore: bool, rng: np.random.Generator
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Each row's arm and propensity. The propensities are NaN unless they are all exact."""
        arms, propensities, all_exact = np.zeros(rows.size, np.int64), np.zeros(rows.size), True
        for part, contexts in self.schema.contexts(rows, _EXPLORED_ROWS if explore else None):
            pools = self._pools(rows, part)
            of_agent, exact = self._priced_probabilities(self.new_arms.for_agent(contexts), explore, rng)
            of_rule = self.new_arms.beside(of_agent, contexts)[0]
            if explore and self.schema.new_arms:
                of_rule = self.new_arms.explored(of_rule, torch.tensor(pools).long())
            probabilities, offered = of_rule.numpy(), pools >= 0
            _check_finite(rows, part, probabilities.sum(1))
            all_exact &= exact or epsilon == 1
            if epsilon:
                probabilities = (1 - epsilon) * probabilities + epsilon * offered / offered.sum(1)[:, None]
            sums, each = probabilities.cumsum(1), np.arange(len(probabilities))
            slots = (sums > rng.random((len(sums), 1)) * sums[:, -1:]).argmax(1)
            arms[part] = pools[each, slots]
            propensities[part] = probabilities[each, slots].clip(max=1)  # rounding may pass it
        return arms, propensities if all_exact else np.full(rows.size, np.nan)

    @torch.inference_mode()
    def predict(self, rows: ParsedRows) -> NDArray[np.float64] | None:
        """[rows, arms], for rows that offer every arm. None if the agent predicts nothing."""
        predictions = np.zeros((rows.size, len(self.schema.arm_names)))
        for part, contexts in self.schema.contexts(rows):
            if (predicted := self.new_arms.predict(contexts)) is None:
                return None
            if self.pricing and not self.pricing.charges_the_weight:
                predicted = predicted + self.pricing.weight * self.pricing.expected(contexts)
            predictions[part] = predicted[0].numpy()
            _check_finite(rows, part, predictions[part].sum(1))
        return predictions

    @torch.inference_mode()
    def learn(
        self, rows: ParsedRows, slots: NDArray[Any], rewards: Tensor, propensities: NDArray[Any]
    ) -> None:
        """In order. A propensity that is not known is NaN."""
        if why := self.agent.why_it_cannot_learn():
            raise InputError(f"this policy cannot be updated: {why}")
        agent, (arms, weights) = self.agent, self._arms_and_weights(rows, slots, rewards, propensities)
        events = (
            contexts.event(event)
            for part, contexts in self.schema.contexts(rows)
            for event in range(part.stop - part.start)
        )
        played, chances = torch.tensor(slots)[:, None, None], torch.tensor(propensities)[:, None, None]
        size = min(_BATCH_ROWS, _BATCH_CELLS // agent.problem.features)
        agent.reseed(generator(agent.lanes.seeds[0], "policy", agent.round))
        for start in range(0, rows.size, size):
            with agent.taking_a_batch():
                for row, event in zip(range(start, min(start + size, rows.size)), events, strict=False):
                    reward, agent.event_weight = rewards[row, None, None], float(weights[row])
                    if self.new_arms.learn(event, int(arms[row]), reward, agent.event_weight):
                        continue
                    agent.draw()
                    choice = Choice.from_log(
                        played[row], None if np.isnan(propensities[row]) else chances[row]
                    )
                    agent.update(self.new_arms.for_agent(event), choice, reward)
                    _raise_errors(agent)

    @torch.inference_mode()
    def learn_with_costs(
        self,
        rows: ParsedRows,
        slots: NDArray[Any],
        rewards: Tensor,
        propensities: NDArray[Any],
        costs: NDArray[np.float64] | None,
    ) -> None:
        """Costs that are not given are taken to be as expected."""
        if not (pricing := self.pricing) or not rows.size:
            self.learn(rows, slots, rewards, propensities)
            return
        model, arms = pricing.costs, torch.tensor(slots)
        if costs is None:
            expected = [pricing.expected(contexts)[0] for _, contexts in self.schema.contexts(rows)]
            spent = torch.cat(expected).gather(1, arms[:, None])[:, 0]
        else:
            spent = torch.tensor(costs)
        net = rewards if pricing.charges_the_weight else rewards - pricing.weight * spent
        self.learn(rows, slots, net, propensities)
        model.allow(arms, spent)
        for part, contexts in self.schema.contexts(rows):
            features = model.features(contexts)
            for event, row in enumerate(range(part.start, part.stop)):
                model.learn(features.event(event), arms[row, None, None], spent[row, None, None])
        pricing.follow_update()

    def _arms_and_weights(
        self, rows: ParsedRows, slots: NDArray[Any], rewards: Tensor, propensities: NDArray[Any]
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """It also checks every row, before any is learnt."""
        arms, on_offer, errors = np.zeros_like(slots), np.zeros_like(slots), np.zeros(rows.size)
        for part, contexts in self.schema.contexts(rows):
            _check_finite(rows, part, contexts.x[0].flatten(1).square().sum(1).numpy())
            pools, each = self._pools(rows, part), np.arange(part.stop - part.start)
            arms[part], on_offer[part] = pools[each, slots[part]], (pools >= 0).sum(1)
            if not np.isnan(propensities[part]).all():
                predicted = self.new_arms.predict(contexts)
                errors[part] = rewards[part] - (0 if predicted is None else predicted[0, each, slots[part]])
        return arms, event_weights(propensities, on_offer, arms, errors) if rows.size else errors

    def _pools(self, rows: ParsedRows, part: slice) -> NDArray[Any]:
        if (pools := rows.pools(part)) is not None:
            return pools
        return np.arange(len(self.schema.arm_names))[None].repeat(part.stop - part.start, 0)

    def _priced_probabilities(
        self, contexts: Contexts, explore: bool, rng: np.random.Generator
    ) -> tuple[Tensor, bool]:
        if not self.pricing:
            return self._probabilities(contexts, explore, rng)
        shares = self.pricing.charging(contexts)
        parts = [(share, *self._probabilities(contexts, explore, rng)) for share in shares]
        return torch.stack([share * one for share, one, _ in parts]).sum(0), all(part[2] for part in parts)

    def _probabilities(
        self, contexts: Contexts, explore: bool, rng: np.random.Generator
    ) -> tuple[Tensor, bool]:
        """[1, rows, slots], and whether they are exact. If not, they are those of one draw of the rule."""
        key = None if self.agent.is_built_in else key_of(rng.bit_generator.state)
        if key is not None:
            seed_globals(key)
        exact = exact_probabilities(self.agent, contexts, explore)
        drew = key is not None and drew_since_seeding(key)
        # Where `select` itself draws from a global generator, each row needs a draw of its own.
        if exact is not None and not (drew and (explore or self.agent.predict(contexts) is None)):
            return exact, not drew
        self.agent.reseed(rng)
        chosen = sampled(self.agent, contexts)
        _raise_errors(self.agent)
        return chosen, self.agent.chose_without_drawing()


def _raise_errors(agent: LaneAgent) -> None:
    """What a user's agent raised. In a run that ends its lane, but a policy can be asked again."""
    if agent.causes:
        agent.errors.clear()
        raise agent.causes.pop(0)


def _check_finite(rows: ParsedRows, part: slice, sums: NDArray[Any]) -> None:
    if not (finite := np.isfinite(sums)).all():
        raise InputError(
            f"{rows.where(part.start + int(finite.argmin()))}: the policy gets no finite result: a number is "
            "far too large, or the model diverged"
        )
