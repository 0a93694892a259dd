"""``fishercore info``: the version, instruction set and threads, as JSON."""

import argparse
import json

import fishercore as fc


def run(args: argparse.Namespace) -> None:
    """Print `fishercore.info`."""
    print(json.dumps(fc.info(), indent=2))
