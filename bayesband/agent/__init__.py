"""A posterior, a policy and a history."""

from bayesband.agent.agent import Agent, learner_of

__all__ = ["Agent", "learner_of"]
