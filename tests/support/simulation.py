"""Whole studies through the real plan, on made-up runs whose true scores are known."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri
from studies import designed

from search_spaces.example_scores import pack, pooled
from search_spaces.plan import Plan
from search_spaces.trials import TrialState

BEST = 0.85  # the baseline's accuracy at its best learning rate


@dataclass(frozen=True)
class World:
    """Arms err on different examples, every run has luck of its own, and a badly tuned run does worse."""

    arms: int = 2
    gain: float = 0  # of every arm but the baseline
    examples: int = 2000  # tested, over all folds
    folds: int = 5
    group: int = 1  # examples of one patient, which are alike
    of_arm: float = 0.15  # spreads, of a latent score whose own is 1
    of_run: float = 0.02
    of_example_in_run: float = 0.2
    curvature: float = 0.01  # latent loss for one rung of the learning rate, squared
    of_rung: float = 0  # how each example's latent score leans with the learning rate
    best_lr: float = 0.11


@cache
def design_for(arms, folds, **spec):
    activations = [{"name": "gelu", "label": str(number)} for number in range(1, arms)]
    return designed(activations=activations, placements=["all"], training={}, folds=folds, **{"seeds": {}} | spec)


class Runs:
    def __init__(self, world, seed):
        self.world, self.random = world, np.random.default_rng(seed)
        self.validation = world.examples // 6 // world.group * world.group
        self.common = self._by_group() * math.sqrt(1 - world.of_arm**2 - world.of_run**2 - world.of_example_in_run**2)
        self.latent = {}
        self.leaning = world.of_rung and world.of_rung * self._by_group()

    def _by_group(self):
        count = (self.world.examples + self.validation) // self.world.group
        return self.random.standard_normal(count).repeat(self.world.group)

    def train(self, trial):
        world, random = self.world, self.random
        if trial.arm not in self.latent:
            level = ndtri(BEST + world.gain * (trial.arm != "baseline"))
            self.latent[trial.arm] = level + self.common + world.of_arm * self._by_group()
        rungs = math.log2(trial.params.get("lr", world.best_lr) / world.best_lr)
        mistuned = world.curvature * rungs**2
        level = world.of_run * random.standard_normal() - mistuned

        def scored(latent):
            return latent + level + world.of_example_in_run * random.standard_normal(len(latent))

        latent = self.latent[trial.arm] + self.leaning * rungs
        validation = scored(latent[: self.validation])
        trial.curves = {"val_accuracy": [(validation > 0).mean()], "val_loss": [-level], "train_loss": [-level]}
        trial.train_seconds = 1.0
        trial.result = {"parameters": 1, "latency_ms": 1, "site_count": 0, "val_smooth": ndtr(validation / 0.3).mean()}
        trial.result["val_share"] = self.validation / (world.examples / world.folds)
        if trial.stage == "confirm":
            correct = scored(latent[self.validation :].reshape(world.folds, -1)[trial.fold]) > 0
            units = pooled(correct, np.arange(len(correct)) // world.group)
            trial.result |= {"test_accuracy": correct.mean(), "examples": pack(units)}

    def play(self, plan):
        while trial := plan.next():
            self.train(trial)
            plan.finish(trial, TrialState.COMPLETED)
        return plan


def simulated(world, seed, **spec):
    return Runs(world, seed).play(Plan("s", design_for(world.arms, world.folds, **spec)))


def verdicts(plan):
    judge = plan.judge()
    return [judge.verdict(arm) for arm in judge.others]
