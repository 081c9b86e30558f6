"""A study that has passed its checks. Holding one imports no torch."""

from dataclasses import dataclass

from search_spaces.design import Design
from search_spaces.spec import Spec
from workers.messages import Sources


@dataclass(frozen=True)
class Checked:
    spec: Spec
    design: Design
    sources: Sources
