"""What to train next. A plan rebuilt from a study's stored trials carries on where the last one stopped."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from search_spaces.design import Arm, Design, Params
from search_spaces.evidence import Evidence
from search_spaces.judge import Judge
from search_spaces.selection import Entrant, finalists
from search_spaces.statistics import Difference
from search_spaces.trials import Trial, TrialState, canonical, trial_id
from search_spaces.tuning import Tuning

if TYPE_CHECKING:
    from search_spaces.pruning import Pruning


class Runs(NamedTuple):
    """How many confirm runs an arm should have."""

    wanted: int  # once its present round is over
    likely: int  # in the end
    most: int


class Plan:
    def __init__(self, study: str, design: Design, trials: Iterable[Trial] = ()) -> None:
        self.study, self.design = study, design
        self.trials: dict[str, Trial] = {}
        self.tuning: defaultdict[str, list[Trial]] = defaultdict(list)
        self.confirming: defaultdict[tuple[str, str], dict[int, Trial]] = defaultdict(dict)  # by arm and params
        self.waiting: list[Trial] = []  # cut off, and to be run again
        self.ended: Counter[str] = Counter()
        self._tunings = {arm.name: Tuning(design, arm, self.tuning[arm.name]) for arm in design.arms}
        self._entrants: dict[str, list[Entrant]] = {}
        self._runs: dict[str, Runs] | None = None
        self._measures: dict[Any, Difference] = {}
        self._pruning: dict[str, Pruning] = {}
        for trial in sorted(trials, key=lambda trial: trial.number):
            self._add(trial)
            if trial.state.is_finished():
                self.ended[trial.state] += 1
            else:
                self.waiting.append(trial)
        self._add_control()

    def _add(self, trial: Trial) -> None:
        self.trials[trial.id] = trial
        if trial.stage == "tune":
            self.tuning[trial.arm].append(trial)
        else:
            self.confirming[trial.arm, canonical(trial.params)][trial.seed] = trial

    def _new(self, arm: Arm, stage: Any, params: Params, seed: int, fold: int) -> Trial:
        identity, number = trial_id(self.study, arm.name, seed, params), len(self.trials)
        trial = Trial(id=identity, number=number, arm=arm.name, stage=stage, seed=seed, fold=fold, params=params)
        self._add(trial)
        return trial

    @property
    def budgets(self) -> dict[str, int]:
        """Each arm's tune trials."""
        return {name: tuning.budget for name, tuning in self._tunings.items()}

    def _diverged(self, arm: Arm) -> list[Params]:
        """The settings at which a confirm run of the arm diverged, in the order in which they were taken up."""
        of_arm = (runs.values() for (name, _), runs in self.confirming.items() if name == arm.name)
        firsts = (next((run for run in runs if run.state == TrialState.DIVERGED), None) for runs in of_arm)
        return [run.params for run in firsts if run]

    def _entrants_of(self, arm: Arm) -> list[Entrant]:
        tuning = self._tunings[arm.name]
        if not tuning.budget and arm.name not in self.design.exhausted:
            return [Entrant(arm, {}, True)]
        if arm.role == "search":
            return finalists(self.design, arm, tuning.trials) if tuning.is_over else []
        return [Entrant(arm, tuning.choice(self._diverged(arm)) if tuning.is_over else None, tuning.is_over)]

    def entrants(self) -> list[Entrant]:
        """What each arm sends to the confirm stage."""
        for arm in self.design.arms:
            if arm.name not in self._entrants:
                self._entrants[arm.name] = self._entrants_of(arm)
        return [entrant for arm in self.design.arms for entrant in self._entrants[arm.name]]

    def runs(self, entrant: Entrant) -> dict[int, Trial]:
        """The entrant's confirm trials by seed. Those of hyperparameters that others have displaced are not."""
        return {} if entrant.params is None else self.confirming.get((entrant.arm.name, canonical(entrant.params)), {})

    def _tuning_of(self, name: str) -> Tuning:
        return self._tunings.get(name) or self._tunings["search"]

    def arm_of(self, trial: Trial) -> Arm:
        return self._tuning_of(trial.arm).arm

    def judge(self) -> Judge:
        """Of the runs as they now stand."""
        arms = [Evidence(each, dict(self.runs(each)), self._tuning_of(each.arm.name)) for each in self.entrants()]
        return Judge(self.design, arms, self._measures)

    def _count_runs(self) -> dict[str, Runs]:
        least, most = self.design.least_seeds, self.design.seeds
        counts = {entrant.arm.name: Runs(least, least, least) for entrant in self.entrants()}
        for pair, comparison in self.judge().questions() if least < most else ():
            asked = Runs(comparison.wanted, comparison.likely, most * comparison.is_open)
            for arm in pair:
                counts[arm.name] = Runs(*map(max, counts[arm.name], asked))
        return counts

    def _lacking(self) -> list[tuple[Entrant, Runs]]:
        """The runs that each arm has yet to begin."""
        self._runs = counts = self._runs or self._count_runs()
        alive = (entrant for entrant in self.entrants() if entrant.params is not None or not entrant.settled)
        return [(e, Runs(*(max(0, count - len(self.runs(e))) for count in counts[e.arm.name]))) for e in alive]

    def _unconfirmed(self) -> list[tuple[Entrant, int]]:
        return [(entrant, runs.wanted) for entrant, runs in self._lacking() if entrant.settled and runs.wanted]

    def _redesign(self, arm: Arm, **changes: Any) -> None:
        """The plan's holder stores the new design."""
        self.design = self.design.model_copy(update=changes)
        self._tunings[arm.name] = Tuning(self.design, arm, self.tuning[arm.name])
        self._entrants.pop(arm.name, None)
        self._runs = None

    def hurry(self) -> None:
        """Time is short. Tuning ends once every arm has as many trials as the one that is furthest along."""
        tunings = [tuning for tuning in self._tunings.values() if tuning.planned]
        if self.design.hurried or all(tuning.is_over for tuning in tunings):
            return
        begun = max(1, *(len(tuning.trials) for tuning in tunings))
        for tuning in tunings:
            self._redesign(tuning.arm, hurried=True, trials_per_arm=min(begun, self.design.trials_per_arm))

    def _add_control(self) -> None:
        """Once all else is over, a learned activation that is recommended may be trained frozen as well."""
        if not self.design.frozen_control or self.ended.total() < len(self.trials) or self.startable():
            return
        winner = self.judge().recommended
        if winner and (control := self.design.control_for(winner.entrant.arm)):
            self._redesign(control, arms=[*self.design.arms, control])

    def next(self) -> Trial | None:
        """The next trial, or None if none can start until others end."""
        if self.waiting:
            return self.waiting.pop(0)
        # Arms take turns. Each suggestion then knows the most results, and early rows are comparable.
        while ready := [tuning for tuning in self._tunings.values() if tuning.startable()]:
            tuning = min(ready, key=lambda tuning: len(tuning.trials))
            if (params := tuning.suggest()) is not None:
                return self._new(tuning.arm, "tune", params, self.design.tune_seed(len(tuning.trials)), fold=0)
            self._redesign(tuning.arm, exhausted=self.design.exhausted | {tuning.arm.name: len(tuning.trials)})
        if unconfirmed := self._unconfirmed():
            entrant = min((entrant for entrant, _ in unconfirmed), key=lambda entrant: len(self.runs(entrant)))
            index = len(self.runs(entrant))
            seed, fold = self.design.confirm_seeds[index], index % self.design.folds
            return self._new(entrant.arm, "confirm", entrant.params or {}, seed, fold)
        return None

    def _epochs(self, trial: Trial) -> int:
        return self.design.epochs(trial.params)

    def _pruner(self, trial: Trial) -> "Pruning | None":
        # A smaller or faster network may be worth a worse score, so several objectives are never pruned.
        # Nor is the baseline then, which is owed the same budget.
        if trial.stage != "tune" or self.design.pruner == "none" or len(self.design.objectives) > 1:
            return None
        if trial.arm not in self._pruning:
            from search_spaces.pruning import Pruning

            history = [(other, self._epochs(other)) for other in self.tuning[trial.arm]]
            self._pruning[trial.arm] = Pruning(self.design.pruner, self.design.metric, history)
        return self._pruning[trial.arm]

    def pauses(self, trial: Trial) -> list[int]:
        """The epochs after which `trial` must ask `should_prune`."""
        if self._pruner(trial) is None:
            return []
        from search_spaces.pruning import rungs

        return list(rungs(self._epochs(trial)))

    def should_prune(self, trial: Trial) -> bool:
        pruner = self._pruner(trial)
        return pruner is not None and pruner.should_prune(trial, self._epochs(trial))

    def finish(self, trial: Trial, state: TrialState) -> None:
        pruner = self._pruner(trial)
        trial.state = state
        self.ended[state] += 1
        if pruner:
            pruner.finish(trial)
        tuning = self._tuning_of(trial.arm)
        if trial.stage == "tune":
            tuning.forget()
        may_choose_anew = tuning.is_over and (trial.stage == "tune" or state == TrialState.DIVERGED)
        if may_choose_anew:
            self._entrants.pop(tuning.arm.name, None)
        if may_choose_anew or self._ends_a_round(trial):
            self._runs = None
        self._add_control()

    def _ends_a_round(self, trial: Trial) -> bool:
        """Whether it was the last that some round of its arm was waiting for."""
        if trial.stage == "tune":
            return False
        runs = self.confirming[trial.arm, canonical(trial.params)].values()
        unbroken = [run.seed for run in itertools.takewhile(lambda run: run.state.is_finished(), runs)]
        ends = {round.runs for arm in self.design.arms for round in arm.rounds}
        return any(trial.seed in unbroken[:end] for end in ends if end <= len(unbroken))

    def put_back(self, trial: Trial) -> None:
        trial.state = TrialState.PENDING
        self.waiting.append(trial)

    def startable(self) -> int:
        """How many trials could start now."""
        tune = sum(tuning.startable() for tuning in self._tunings.values())
        return len(self.waiting) + tune + sum(count for _, count in self._unconfirmed())

    def progress(self) -> dict[str, int]:
        """The most trials that it may come to, the likely number, and those finished and in each final state."""
        tune = sum(tuning.budget - len(tuning.trials) for tuning in self._tunings.values())
        lacking = [runs for _, runs in self._lacking()]
        if (search := self._tunings.get("search")) and not search.is_over:
            least, most = self.design.least_seeds, self.design.seeds
            lacking += [Runs(least, (least + most) // 2, most)] * min(self.design.top, search.budget)
        known = len(self.trials) + tune
        return {
            "total": known + sum(runs.most for runs in lacking),
            "likely": known + sum(runs.likely for runs in lacking),
            "finished": self.ended.total(),
            **{str(state): self.ended[state] for state in TrialState if state.is_finished()},
        }
