"""Short texts for real models: the first lines of the standard library's docstrings."""

import importlib
import inspect

import numpy as np

MODULES = "os math itertools statistics pathlib datetime decimal socket logging argparse tarfile"


def sentences(count):
    found = set()
    for module in map(importlib.import_module, MODULES.split()):
        for member in vars(module).values():
            for owner in [member, *(vars(member).values() if inspect.isclass(member) else ())]:
                line = (inspect.getdoc(owner) or "").partition("\n")[0]
                if 5 <= len(line.split()) <= 12 and "(" not in line:
                    found.add(line)
    return np.random.default_rng(0).permutation(sorted(found))[:count].tolist()
