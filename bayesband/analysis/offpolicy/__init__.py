"""What another policy would have earned on a log, from the chances with which its actions were chosen."""
