"""The plan whose results stand while an extension that tunes further has not finished."""

from search_spaces.plan import Plan
from search_spaces.trials import TrialState
from search_spaces.tuning import Tuning


def _earlier_budgets(plan: Plan) -> list[int]:
    """The tune trials per arm after which the study went on to confirm runs, most first."""
    budgets = plan.budgets
    tuned, found = dict.fromkeys(budgets, 0), set()
    for trial in plan.trials.values():
        arm = plan.arm_of(trial).name
        if trial.stage == "tune":
            tuned[arm] += 1
        elif 0 < tuned[arm] < budgets[arm]:
            found.add(tuned[arm])
    return sorted(found, reverse=True)


def _as_it_was(plan: Plan, budget: int) -> Plan:
    design = plan.design.model_copy(update={"trials_per_arm": budget})
    tuning = [trial for arm in design.arms for trial in Tuning.within_budget(design, arm, plan.tuning[arm.name])]
    confirming = [trial for trial in plan.trials.values() if trial.stage == "confirm"]
    earlier = Plan(plan.study, design, tuning + confirming)
    standing_runs = [trial for entrant in earlier.entrants() for trial in earlier.runs(entrant).values()]
    diverged = [trial for trial in confirming if trial.state == TrialState.DIVERGED and trial not in standing_runs]
    return Plan(plan.study, design, tuning + standing_runs + diverged)


def _confirmed(plan: Plan) -> dict[str, int]:
    """Each arm's finished confirm runs."""
    counts = dict.fromkeys(plan.budgets, 0)
    for entrant in plan.entrants():
        for trial in plan.runs(entrant).values():
            counts[plan.arm_of(trial).name] += trial.state.is_finished()
    return counts


def standing(plan: Plan) -> Plan:
    """Every arm goes back to an earlier budget together, so that no row has had more tuning than another."""
    counts = plan.progress()
    for budget in _earlier_budgets(plan) if counts["finished"] < counts["total"] else ():
        earlier, now = _as_it_was(plan, budget), _confirmed(plan)
        if any(count > now[arm] for arm, count in _confirmed(earlier).items()):
            plan = earlier
    return plan
