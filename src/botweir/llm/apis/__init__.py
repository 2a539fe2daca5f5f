"""One file for each vendor API. Each lists its `Api` objects in `APIS`, and is found by being here."""

import pkgutil
from importlib import import_module

from ..api import Api

APIS: tuple[Api, ...] = tuple(
    api
    for module in pkgutil.iter_modules(__path__)
    for api in import_module(f"{__name__}.{module.name}").APIS
)
