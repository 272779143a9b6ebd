"""Parameters that move: the `chain` on θ, its `steps`, and when `kalman`'s filter is exact for it."""
