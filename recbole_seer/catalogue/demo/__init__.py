"""The demo set: generated songs, and listeners with planted tastes."""

from recbole_seer.catalogue.demo.generate import TASTES, write_demo
from recbole_seer.catalogue.demo.truth import Demo
from recbole_seer.catalogue.demo.words import THEMES

__all__ = ["TASTES", "THEMES", "Demo", "write_demo"]
