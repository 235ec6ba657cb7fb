"""Remember the results of a method."""

from collections.abc import Callable
from functools import cache, cached_property
from types import MethodType
from typing import TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., object])


def cached_method(method: Method) -> Method:
    """As `functools.cache`, with a cache for each instance. That decorator would keep every instance alive."""
    return cast(Method, cached_property(lambda self: cache(MethodType(method, self))))
