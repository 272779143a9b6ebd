"""Expectations that follow from E[X + Y] = EX + EY, and from E[XY] = EX·EY for independent X and Y."""

from collections.abc import Mapping

import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from bayesband.graph.batching import GATHERS, VIEWS
from bayesband.graph.graphs import depends, is_random, is_whole, op_name, sources, value_of
from bayesband.graph.intervals import Intervals
from bayesband.model.expectation.distributions import NoClosedFormError, distribution_mean
from bayesband.model.reading.outcomes import Channel

Channels = Mapping[Variable, Channel]
"""The outcomes that are still random, by their symbols."""

_SUMS = ("Add", "Sub", "Neg", "Sum")
_COPIES = (*VIEWS, "DimShuffle", "Reshape", "MakeVector", "Join", "Identity", "Alloc")


def involved(graph: Variable, channels: Channels) -> set[Variable]:
    """The outcomes that a graph reads, with those that they depend on."""
    direct = {each for each in sources([graph]) if each in channels}
    parts = [part for each in direct for part in channels[each].parts]
    return direct.union(*(involved(part, channels) for part in parts))


def _is_whole_outcome(graph: Variable, channels: Channels) -> bool:
    """Whether this is an outcome that takes whole values, or one arm's, so that a cast leaves it as it is."""
    if graph in channels:
        return all(map(is_whole, channels[graph].parts))
    if op_name(graph) != "Subtensor" or graph.ndim or graph.owner.inputs[0] not in channels:
        return False
    outcome, arm = graph.owner.inputs
    parts = channels[outcome].parts
    return is_whole(parts[int(value_of(arm)) % len(parts)])


class Linearity:
    """Turns the graph of a function of outcomes into the graph of its expectation given θ."""

    def __init__(self, intervals: Intervals) -> None:
        self._intervals = intervals

    def __call__(self, graph: Variable, channels: Channels) -> Variable:
        """E[graph | θ]. Raises NoClosedFormError where no rule applies."""
        if graph in channels:
            channel = channels[graph]
            means = [distribution_mean(part, self._intervals) for part in channel.parts]
            return self.of_operand(channel.gather(means), channels)
        if not depends(graph, channels):
            return graph
        name = op_name(graph)
        operands = graph.owner.inputs
        if name == "Cast" and self._keeps_value(graph, channels):
            return self.of_operand(operands[0], channels)
        if is_random(graph) or not self.commutes(graph, channels):
            raise NoClosedFormError
        means = [self.of_operand(each, channels) for each in operands]
        # These two ops have fixed an integer type, which a mean does not have.
        if name == "MakeVector":
            return pt.stack(means)
        if name == "Sum":
            return means[0].sum(graph.owner.op.axis)
        return graph.owner.op.make_node(*means).outputs[0]

    def of_operand(self, graph: Variable, channels: Channels) -> Variable:
        return self(graph, channels)

    def commutes(self, graph: Variable, channels: Channels) -> bool:
        """Whether the expectation of a graph's last op is that op of its operands' expectations."""
        name = op_name(graph)
        outcomes = [involved(each, channels) for each in graph.owner.inputs]
        if name in ("Mul", "Dot"):
            return sum(map(len, outcomes)) == len(set().union(*outcomes))
        if name in ("TrueDiv", *GATHERS):
            return not any(outcomes[1:])
        return name in (*_SUMS, *_COPIES)

    @staticmethod
    def _keeps_value(cast: Variable, channels: Channels) -> bool:
        if cast.dtype.startswith("float"):
            return True
        return cast.dtype == "int64" and _is_whole_outcome(cast.owner.inputs[0], channels)
