"""Endpoints, the assignment of models to stages, calls and their usage."""
