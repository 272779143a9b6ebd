"""Pages of HTML that need no other file and no network. `page` has what an experiment's and a study's share."""
