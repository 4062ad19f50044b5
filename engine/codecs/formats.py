"""The settings that codecs allow. Steps check them too, so nothing here imports torch."""

from typing import Literal

PackedBits = Literal[2, 3, 4, 5, 6, 8]
PackedGroup = Literal[32, 64, 128]
KiviBits = Literal[2, 4, 8]
KIVI_GROUP = 32
CacheGenLevel = Literal[1, 2, 3]
