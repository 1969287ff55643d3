"""Keeping numerical libraries to one thread."""

from functools import cache
from typing import Any


def one_thread(api: str = "blas") -> Any:
    """Small matrices are slower on several threads, and one thread gives the same digits on every machine."""
    return _thread_pools(api).limit(limits=1)


@cache
def _thread_pools(api: str) -> Any:
    """Looked up once for each API, at its first use: OpenMP is not loaded until scikit-learn is."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api=api)
