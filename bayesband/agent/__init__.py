"""A posterior, a policy and a history."""

from bayesband.agent.agent import Agent

__all__ = ["Agent"]
