"""A posterior, a policy and a history."""

from bayesband.agent.agent import Agent, learner_of, warn_of_findings

__all__ = ["Agent", "learner_of", "warn_of_findings"]
