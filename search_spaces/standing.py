"""The plan whose results stand while an extension that tunes further has not finished."""

from search_spaces.plan import Plan


def _earlier_budgets(plan: Plan) -> list[int]:
    """The tune trials per arm after which the study went on to confirm runs, most first."""
    tuned, found = dict.fromkeys(plan.budgets, 0), set()
    for trial in plan.trials.values():
        arm = plan.arm_of(trial).name
        if trial.stage == "tune":
            tuned[arm] += 1
        elif 0 < tuned[arm] < plan.budgets[arm]:
            found.add(tuned[arm])
    return sorted(found, reverse=True)


def _as_it_was(plan: Plan, budget: int) -> Plan:
    design = plan.design.model_copy(update={"trials_per_arm": budget})
    tuning = [trial for trials in plan.tuning.values() for trial in trials[:budget]]
    confirming = [
        trial for entrant in Plan(plan.study, design, tuning).entrants() for trial in plan.runs(entrant).values()
    ]
    return Plan(plan.study, design, tuning + confirming)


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
