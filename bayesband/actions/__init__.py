"""The kinds of action and of feedback. Each is a `core.actions.Actions`.

| Class | Plays | Reveals |
|---|---|---|
| `arms.Arms` | One arm | That arm |
| `arms.FullInformation` | One arm | Every arm |
| `graph.GraphFeedback` | One arm | That arm and its neighbours |
| `sets.ListedSets` | One of some sets of arms, and earns their sum | Each member |
| `sets.AnySet` | Any m arms, where the sets are too many to list | Each member |
| `paths.PathSets` | A path | Each edge |
| `functions.PickedSets` | The set that a user's function picks | Each member |
| `cascade.Cascade` | A list, and earns 1 if any item succeeds | The items up to the first success |
| `ball.Vectors` | Any vector of at most some length | One outcome |

`reading` makes one from the arguments of `Bandit`.
"""
