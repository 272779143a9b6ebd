"""A posterior, a policy and a history.

| Module | Its job |
|---|---|
| `agent` | The public class |
| `state` | All that an agent holds, and `apply`, the one way to change it |
| `learner` | A posterior and a policy, as a simulated run has them too |
| `updating` | How the posterior follows the history, under a half-life or drift too |
| `query`, `posterior_at` | From a call's context and time, to the posterior that it is about |
| `checks` | What is suspect, for warnings, verdicts and `Agent.checks` |
| `logs`, `streams` | Adding a log; noticing copies that would choose alike |
"""
