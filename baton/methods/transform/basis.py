"""The fitted transform: from a token's keys and values in all layers to coefficients, and back."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

from baton.fitting.artefact import Artefact
from baton.lazy import Tensor, functional, torch
from baton.memo import cached_on_first_argument
from baton.methods.transform.coefficients import BAND
from baton.methods.transform.rotations import Cascade
from baton.models.backends.devices import native_dtype


class Basis(ABC):
    """An artefact, on a device and in the dtype that is fastest there.

    A *vector* is one head's key or value in one layer. *Rows* are all of a token's vectors, centred
    and weighted, as [channels, tokens]. Coefficients are [tokens, components], in float32 on the
    `coefficient_device`.
    """

    aim: float
    """The weighted squared error for a token that `error: 1` stands for."""
    usual_value_norm = -math.inf
    """The median of `log_value_norms`, by which sinks are told from other tokens."""
    widths: list[int]
    """The numbers of leading components that can be worked out, from the fewest to all."""

    def __init__(self, tensors: Mapping[str, Tensor], device: str) -> None:
        self._device, self._dtype = device, native_dtype(device)
        # Coefficients take many shapes, and on Apple's GPUs torch compiles a graph for each.
        self.coefficient_device = "cpu" if device.startswith("mps") else device
        self._mean = tensors["mean"].to(device)  # Some models' is too large for 16 bits.
        self._weights = tensors["weights"].to(device, self._dtype)
        self._inverse_weights = tensors["weights"].float().inverse().to(self._weights)
        self.channels = self._mean.numel()
        self.deviations = tensors["deviations"].to(self.coefficient_device)
        self.importance = tensors["importance"].to(self.coefficient_device)

    def weigh(self, vectors: Tensor) -> Tensor:
        """From [vectors, tokens, head_dim] to rows."""
        return weigh(vectors.to(self._device), self._mean, self._weights)

    def unweigh(self, rows: Tensor, dtype: torch.dtype) -> Tensor:
        """The inverse of `weigh`."""
        vectors = rows.unflatten(0, (len(self._weights), -1)).mT
        return (vectors @ self._inverse_weights).to(dtype).add_(self._mean.to(dtype))

    @abstractmethod
    def project(self, rows: Tensor, width: int) -> Tensor:
        """The rows' first coefficients. `width` is one of `widths`."""

    @abstractmethod
    def synthesise(self, coefficients: Tensor) -> Tensor:
        """The rows that any number of leading coefficients stand for."""

    def _by_token(self, components: Tensor) -> Tensor:
        return components.T.contiguous().to(self.coefficient_device).float()


class StagedBasis(Basis):
    """Each layer's principal components, then those of ever wider groups of the leading ones."""

    def __init__(self, tensors: Mapping[str, Tensor], device: str) -> None:
        super().__init__(tensors, device)
        self.aim, self.usual_value_norm = float(tensors["aim"]), float(tensors["value_norm"])
        whole = Cascade.load(tensors, device, self._dtype)
        self._cascades: dict[int, Cascade] = {}
        width = len(whole.rotations[-1].channels)
        while not self._cascades or max(self._cascades) < self.channels:
            width = min(width + -width % BAND, self.channels)
            self._cascades[width] = whole.leading(width)
            width = width * 3 // 2
        self.widths = list(self._cascades)

    def project(self, rows: Tensor, width: int) -> Tensor:
        """Only as much of each rotation is applied as the width needs."""
        return self._by_token(self._cascades[width].apply(rows))

    def synthesise(self, coefficients: Tensor) -> Tensor:
        """Through the narrowest cascade that holds them."""
        width = next(each for each in self.widths if each >= coefficients.shape[1])
        components = coefficients.to(self._device, self._dtype).T
        return self._cascades[width].undo(components, self.channels)


class FlatBasis(Basis):
    """The artefact of Baton 0.2: one matrix of components, then what is left of each channel."""

    def __init__(self, tensors: Mapping[str, Tensor], device: str) -> None:
        super().__init__(tensors, device)
        self.aim = float(tensors["four_bit_error"])
        self._components = tensors["components"].to(device, self._dtype)
        self.widths = [len(self._components), len(self._components) + self.channels]

    def project(self, rows: Tensor, width: int) -> Tensor:
        """The components, and at the full width the remainder after them."""
        components = self._components @ rows
        if width == len(components):
            return self._by_token(components)
        return self._by_token(torch.cat([components, rows - self._components.T @ components]))

    def synthesise(self, coefficients: Tensor) -> Tensor:
        """Columns past the last component are the remainder."""
        padded = functional.pad(coefficients, (0, self.widths[-1] - coefficients.shape[1]))
        components, remainder = padded.to(self._components).T.split([self.widths[0], self.channels])
        return torch.addmm(remainder, self._components.T, components)


@cached_on_first_argument
def load_basis(artefact: Artefact, device: str) -> Basis:
    """The basis in an artefact of any release."""
    if "components" in artefact.tensors:
        return FlatBasis(artefact.tensors, device)
    return StagedBasis(artefact.tensors, device)


def weigh(vectors: Tensor, mean: Tensor, weights: Tensor) -> Tensor:
    """Rows in which an error costs the same in every direction."""
    centred = (vectors - mean.to(vectors.dtype)).to(weights.dtype)
    return (weights.mT @ centred.mT).flatten(0, 1)
