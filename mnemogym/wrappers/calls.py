"""`call`, `get_attr` and `set_attr` for our vector wrappers. Gymnasium's lack them."""

from typing import Any


class PassesCalls:
    """Forwards those three methods to the wrapped vector environment. skrl needs `call`."""

    unwrapped: Any

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return self.unwrapped.call(name, *args, **kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.unwrapped.get_attr(name)

    def set_attr(self, name: str, values: Any) -> None:
        self.unwrapped.set_attr(name, values)
