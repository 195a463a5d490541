"""Measuring on labelled questions how `auto` should answer, and storing the choice in the bank."""
