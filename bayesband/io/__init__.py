"""Logs and saved files, as plain data in and out."""
