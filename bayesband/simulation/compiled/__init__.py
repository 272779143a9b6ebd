"""`play` in compiled kernels, for conjugate arms under a policy that has kernels.

`loop` takes the same steps with the same random numbers, so under one seed it chooses the same actions. `watch` has its
recorders of information and of stopping. `model` and `player` say which plans it can play, and make its arrays.
`abreast` plays many runs at once, for a policy that is written in Python and for long batches.
"""
