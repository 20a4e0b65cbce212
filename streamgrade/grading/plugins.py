"""Users' own functions, named in a config as module:name."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from streamgrade.errors import StreamgradeError


def load_plugin(reference: str) -> Callable[..., Any]:
    module, _, name = reference.partition(":")
    # Last on the path, so that no file in the working folder stands in for a library.
    if "" not in sys.path:
        sys.path.append("")
    try:
        function: Callable[..., Any] = getattr(import_module(module), name)
    except (Exception, SystemExit) as error:
        raise StreamgradeError(
            f"Can't load the plug-in {reference} ({type(error).__name__}: {error}). Its module "
            "must import from the working folder or PYTHONPATH."
        ) from None
    if not callable(function):
        raise StreamgradeError(f"The plug-in {reference} is not a function. Name one that is.")
    return function


def source_digest(reference: str) -> str:
    """Hash the whole module that defines a plug-in, since its helpers can change a grade too."""
    function = load_plugin(reference)
    named = sys.modules[reference.partition(":")[0]]
    digest = hashlib.sha256()
    for module in dict.fromkeys([named, inspect.getmodule(function) or named]):
        try:
            digest.update(inspect.getsource(module).encode())
        except (OSError, TypeError):
            raise StreamgradeError(
                f"The plug-in {reference} has no source to make a grader version from. "
                "Define it in a .py file."
            ) from None
    return digest.hexdigest()
