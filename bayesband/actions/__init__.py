"""The kinds of action and of feedback. Each is a `core.actions.Actions`, and nothing else asks which it has.

| Class | Plays | Reveals |
|---|---|---|
| `arms.Arms` | One arm | That arm |
| `arms.FullInformation` | One arm | Every arm |
| `sets.ListedSets` | One of some sets of arms, and earns their sum | Each member |
| `sets.AnySet` | Any m arms, where the sets are too many to list | Each member |

`reading` makes one from the arguments of `Bandit`.
"""
