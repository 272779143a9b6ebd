"""Many runs of one problem, each against its own true parameters.

Start with `play`, the plain loop. A `run` gives it a `world`, a learner, a `delay` and some `recorders`. A stopping
rule and constraints act through `interim`, at the times of the `schedule`. `compiled`
takes the same steps in kernels, for conjugate arms, and `together` for many runs of other models at once. Around them,
`simulate` has a `request` checked and made into a `plan` with its `start`, `workers` share out the runs, and
`bounds.constants` adds what the theorems need to know.
"""
