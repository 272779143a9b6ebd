"""Scripted experiments and their reports."""

from bayesband.studies.run import StudyResult, run_study

__all__ = ["StudyResult", "run_study"]
