"""Many runs: a general loop that serves every model, and a compiled loop for conjugate ones."""
