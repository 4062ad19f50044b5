"""A step's budget: a count of tokens, or a share of the source."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from pydantic_core import CoreSchema, core_schema

_FORM = re.compile(r"(\d{1,12}(?:\.\d{0,12})?(?:e\d)?|\.\d{1,12})\s*(%?)", re.IGNORECASE)


@dataclass(frozen=True)
class Budget:
    amount: Fraction
    is_share: bool

    def tokens(self, source_tokens: int) -> int:
        """The hard cap for a source of this length. It is never less than one."""
        return max(1, int(self.amount * source_tokens if self.is_share else self.amount))

    @classmethod
    def parse(cls, value: object) -> Self:
        if match := _FORM.fullmatch(str(value).strip()):
            amount = Fraction(match[1])
            if match[2] and 0 < amount <= 100:
                return cls(amount / 100, is_share=True)
            if not match[2] and amount >= 1 and amount.denominator == 1:
                return cls(amount, is_share=False)
        raise ValueError("expected a count of tokens, as in 128, or a share up to 100%, as in 25%")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(cls.parse)
