"""Starting an agent while the other starts too."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def loading_beside_a_peer() -> Iterator[None]:
    """Use half the cores: threads that wait on each other crawl when cores are oversubscribed."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads // 2, 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        # The libraries' million objects are there to stay, and no trial should pay to scan them.
        gc.freeze()
        gc.enable()
