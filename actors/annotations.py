"""Reads signatures on any Python. From 3.14 an annotation may name what is never imported."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, get_type_hints

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)

    def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
        return get_type_hints(function, include_extras=True, format=Format.FORWARDREF)

    def written_annotations(thing: Any) -> dict[str, Any]:
        """A class's or function's own. If one cannot be worked out, all are given as text."""
        try:
            return get_annotations(thing)
        except NameError:
            return get_annotations(thing, format=Format.STRING)

else:
    signature_of = inspect.signature
    written_annotations = inspect.get_annotations

    def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
        return get_type_hints(function, include_extras=True)
