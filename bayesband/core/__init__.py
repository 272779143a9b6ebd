"""The ideas that the rest is built from: one table of events, and a small protocol for each kind of thing.

| Protocol | What it answers |
|---|---|
| `Model` | Given parameters θ: the arms' mean rewards, simulated outcomes, and the log likelihood of events |
| `Actions` | The best action for given means, what an action earns, and which arms it reveals |
| `Posterior` | Draws of θ, an update on events, and its own state |
| `Policy` | The chance of playing each action, given a `Belief`. A learner holds it as a `policies.base.Strategy`. |

`Events` is what a log is read into, what a posterior is updated with, and what is stored. A simulation emits an
`Event` in each round. `simulation.play` shows them all at work.
"""
