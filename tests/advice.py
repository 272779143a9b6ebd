"""The options that an error offers, as a user would paste them."""

import ast
import re
import shlex

OFFER = re.compile(r", pass (\w+=.*?) \((--.*?)\)(?=\.\s+If |\s*$)", re.DOTALL)


def offered(message):
    """For each reading, the keyword arguments."""
    calls = [ast.parse(f"f({arguments})", mode="eval").body for arguments, _ in OFFER.findall(str(message))]
    return [{each.arg: ast.literal_eval(each.value) for each in call.keywords} for call in calls]


def offered_flags(message):
    return [shlex.split(flags) for _, flags in OFFER.findall(str(message))]
