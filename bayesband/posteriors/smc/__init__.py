"""Sequential Monte Carlo: reweight, and when the effective size falls, temper, resample and move.

Start with `sampler`. It moves the particles as `chains`, in `sweeps` of the `moves` that go on until `mixing` is
satisfied. `centring` and `frames` give the coordinates.

Local moves stay in the mode where they are, so a `schedule` calls for a `review` now and then: that looks for
`conflict`, finds other `modes` with `mean_field` fits, and weighs them with `jumps`.
"""
