"""From a user's file to events. Start with `reader`; `deduplication` then says which rows are new to a history."""
