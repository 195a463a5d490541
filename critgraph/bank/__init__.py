"""Lessons, their storage in Chroma, and their selection."""

from critgraph.bank.critbank import CritBank
from critgraph.bank.lesson import Lesson

__all__ = ["CritBank", "Lesson"]
