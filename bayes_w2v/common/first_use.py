"""A field that is filled in only when it is needed, since making it would import torch."""

from collections.abc import Callable


class OnFirstUse[Owner, T]:
    """A dataclass field that, if it is left as ``None``, is made by ``make(instance)``."""

    def __init__(self, make: Callable[[Owner], T]) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Owner, owner: type) -> T:
        if instance is None:
            return None  # type: ignore[return-value]  # which dataclass takes as the default
        if vars(instance)[self._name] is None:
            self.__set__(instance, self._make(instance))
        return vars(instance)[self._name]

    def __set__(self, instance: Owner, value: T | None) -> None:
        vars(instance)[self._name] = value
