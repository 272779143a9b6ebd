"""Log-normal outcomes of known spread. Their logs are Normal, so the tables and designs are the Gaussian families'."""

import dataclasses

from pytensor.graph.basic import Variable

from bayesband.graph.graphs import arguments, family
from bayesband.model.conjugacy import linear, normal
from bayesband.model.conjugacy.structure import Structure

NAME = "Normal-LogNormal"
LINEAR_NAME = "linear log-normal"


def accepts(likelihood: Variable, structure: Structure) -> bool:
    return family(likelihood) == "LogNormal" and structure.known(arguments(likelihood)[1])


PATTERN = dataclasses.replace(normal.PATTERN, name=NAME, accepts=accepts, is_positive=True)
LINEAR_PATTERN = dataclasses.replace(linear.PATTERN, name=LINEAR_NAME, accepts=accepts, is_positive=True)
