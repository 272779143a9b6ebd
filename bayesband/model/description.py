"""What was understood of a model, in words."""

from bayesband.core.labels import listed, shown
from bayesband.model.problem import Problem

_ENUMERATE_UP_TO = 100_000
_ROUNDS = {
    "bandit": "one arm is played, and only it is seen",
    "full": "one arm is played, and every arm is seen",
    "graph": "one arm is played, and it and its neighbours are seen",
    "semi": "a set of arms is played, and each of them is seen",
    "cascade": "a list is played, and is seen up to its first success",
    "ball": "a vector is played, and one outcome is seen",
}


def conjugacy_in_words(problem: Problem) -> str:
    return f"the model is {'conjugate' if problem.conjugacy.blocks else 'not conjugate'}: {problem.conjugacy.reason}"


def usual_method(problem: Problem) -> tuple[str, str]:
    """What ``inference="auto"`` takes, and why."""
    if problem.conjugacy.blocks:
        return "conjugate", conjugacy_in_words(problem)
    size = problem.parameters.support_size
    if size <= _ENUMERATE_UP_TO and (not problem.drift or problem.drift.chain):
        return "enumeration", f"the parameters take only {size:,} values"
    if not obstacle_to_quadrature(problem):
        return "quadrature", f"the arms are independent, but {conjugacy_in_words(problem)}"
    return "smc", conjugacy_in_words(problem)


def obstacle_to_quadrature(problem: Problem) -> str:
    if isinstance(arms := problem.independent, str):
        return arms
    if not (drift := problem.drift):
        return ""
    step = drift.gaussian
    is_plain = step and step.is_entrywise and step.spread.all()
    has_a_formula = drift.redraw_chances is not None or is_plain
    if drift.fixed or problem.parameters.discrete or not has_a_formula or problem.density.has_rest:
        return "its drift is neither Redraw nor a Normal step of each arm's one parameter"
    return ""


def understood(problem: Problem) -> list[tuple[str, str]]:
    outcomes = problem.outcomes
    arms = problem.arms.values
    kinds = [
        f"{shown(group[0].name)} ({outcomes.kind(name, 0)})" for name, group in outcomes.variables.items()
    ]
    if outcomes.by_arm:
        kinds = [listed(each.name for each in outcomes.as_written)]
    reward = f"the mean of {shown(problem.reward.name)}; {'more' if problem.sign > 0 else 'less'} is better"
    pulls = problem.observed_data.pulls.sum()
    facts = [
        ("Arms", f"{len(arms):,}: {listed(arms, 20)}")
        if problem.actions.has_arms
        else ("Action", listed(arms)),
        ("Set by an arm", problem.action.name if problem.action else ""),
        ("A round", _ROUNDS.get(problem.actions.name, f"{problem.actions.name} feedback")),
        ("Outcome", ", ".join(kinds)),
        ("Reward", reward),
        ("Parameters", listed(problem.parameters.symbols, 20)),
        ("Context", listed(problem.round_contexts.data, 20)),
        ("Drift", listed(problem.drift.moving) if problem.drift else ""),
        ("Observed", f"{pulls:,.0f} pulls, which count as history" if pulls else ""),
    ]
    return [(name, text) for name, text in facts if text]
