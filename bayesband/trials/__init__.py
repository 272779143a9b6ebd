"""Design by simulation: a trial's operating `characteristics`, the `calibration` of its rule, and its `priors`."""
