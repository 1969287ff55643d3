"""Keeping numerical libraries to one thread."""

from contextlib import AbstractContextManager
from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController


def one_thread(api: Literal["blas", "openmp"] = "blas") -> AbstractContextManager[object]:
    """Small matrices are slower on several threads, and one thread gives the same digits on every machine."""
    limit: AbstractContextManager[object] = _thread_pools(api).limit(limits=1)
    return limit


@cache
def _thread_pools(api: str) -> ThreadpoolController:
    """Looked up once for each API, at its first use: OpenMP is not loaded until scikit-learn is."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api=api)
