"""Where items have features, each feature of an arm's context is a user's factor times an item's."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Term = Literal["product", "user", "item"]


class Products(NamedTuple):
    user_factors: NDArray[Any]  # [features]: places among a user's features; one past the last stands for 1
    item_factors: NDArray[np.float32]  # [1 + items, features]: the factors, after a row of zeros for padding

    @classmethod
    def of(cls, users: int, items: NDArray[Any], terms: Sequence[Term]) -> Self:
        """From the number of a user's features, the items' own [items, features], and a context's parts."""
        width = items.shape[1]
        pairs = {
            "product": [(user, item) for user in range(users) for item in range(width)],
            "user": [(user, width) for user in range(users)],
            "item": [(users, item) for item in range(width)],
        }
        of_users, of_items = np.array([pair for term in terms for pair in pairs[term]]).T
        factors = np.pad(items, ((0, 0), (0, 1)), constant_values=1)[:, of_items]
        return cls(np.ascontiguousarray(of_users), np.ascontiguousarray(np.pad(factors, ((1, 0), (0, 0)))))

    def open(self, users: int, put: Callable[[Any], Any] = np.asarray) -> Callable[[Any, Any], Any]:
        """Puts the factors on a device. The result takes users' features [..., `users`] and pools of items
        [..., slots], counted from 1 and padded with 0, and gives contexts [..., slots, features]."""
        items, constant = put(self.item_factors), self.user_factors == users
        places, ones = put(np.where(constant, 0, self.user_factors)), put(np.flatnonzero(constant))

        def contexts(x: Any, pools: Any) -> Any:
            user = x[..., None, places]
            user[..., ones] = 1
            products = items[put(pools)]
            products *= user
            return products

        return contexts
