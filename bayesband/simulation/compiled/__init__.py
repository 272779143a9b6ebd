"""`play` in compiled kernels, for conjugate arms. It exists only for speed.

`loop` takes the same steps with the same random numbers, so under one seed it chooses the same actions. It calls the
kernels of the `policies`, the `actions` and the `recorders`, which read the arms through `tracking`. `model` and
`player` say which plans it can play, and make its arrays.

`vectorised` plays `many_runs` at once, for a policy that is written in Python and for long batches.
"""
