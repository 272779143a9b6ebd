"""The design of a trial: its operating `characteristics` under some scenarios, and the `calibration` of its rule."""
