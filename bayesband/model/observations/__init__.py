"""From what a user passes to `update` to checked rows. Start with `reader`."""
