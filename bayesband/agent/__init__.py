"""A posterior, a policy and a history.

| Module | Its job |
|---|---|
| `agent` | The public class |
| `state` | All that an agent holds, and the transaction that changes it |
| `start` | The posterior that a new agent begins with |
| `learner` | A posterior and a policy, as a simulated run has them too |
| `updating` | How the posterior follows the history, under a half-life or drift too |
| `query`, `posterior_at`, `open_arms` | From a call's arguments, to the posterior and the arms that it is about |
| `checks` | What is suspect, for warnings, verdicts and `Agent.checks` |
| `verdict`, `looks` | A stopping rule on the live data, and the interim analyses that it has had |
| `logs`, `strata_in_logs` | Adding a log, unless its labels confound the arms |
"""
