"""A study's own plan and training loop, trial after trial in this process, without Ray or a store."""

import functools
from pathlib import Path

import torch

from search_spaces.plan import Plan
from search_spaces.training import Training
from search_spaces.trials import TrialState
from service.submission import check
from workers.assembly import assemble, scaling_for
from workers.batches import Data
from workers.datasets.cache import Request
from workers.loop import Diverged
from workers.messages import Recipe
from workers.node import keep_freed_memory


class Study:
    """`reseed(trial)` gives the seed that a trial is really trained on."""

    def __init__(self, spec, reseed=lambda trial: trial.seed):
        keep_freed_memory()
        checked = check(spec, {}, [Path.cwd()])
        prepared = Request(checked.sources.dataset, False, checked.sources.reading).prepare()
        self.plan, self.reseed = Plan("", checked.design), reseed
        self.data = functools.cache(functools.partial(Data, prepared, torch.device("cpu")))

    def train(self, trial):
        """Fills in the trial's results, and gives its final state."""
        plan, design = self.plan, self.plan.design
        network, training = design.configure(plan.arm_of(trial), trial.params)
        recipe = Recipe(
            network=network,
            training=Training(**training),
            seed=self.reseed(trial),
            task=design.task,
            metric=design.metric.name,
            test=trial.stage == "confirm",
        )
        run = assemble(recipe, self.data(trial.fold, scaling_for(recipe)))
        trial.curves, pauses = run.progress.curves, plan.pauses(trial)
        try:
            for _ in run.advance():
                if pauses and trial.epochs == pauses[0]:
                    del pauses[0]
                    if plan.should_prune(trial):
                        return TrialState.PRUNED
        except Diverged:
            return TrialState.DIVERGED
        trial.result, trial.train_seconds = run.result, run.progress.seconds
        return TrialState.COMPLETED

    def run(self):
        while trial := self.plan.next():
            self.plan.finish(trial, self.train(trial))
        return self.plan
