"""Sequential Monte Carlo: reweight, and when the effective size falls, temper, resample and move.

Start with `sampler`, which renews many populations of particles at once: one for each run of a simulation, and for each
value of any discrete switches. It makes `passes` of the `moves` until `mixing` is satisfied. `centring` and `frames`
give the coordinates, and `evidence` weighs the switches. `posterior` is a live agent's, a batch of one run.
"""
