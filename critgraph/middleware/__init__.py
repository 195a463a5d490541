"""The graph's stages inside `create_agent`."""

from critgraph.middleware.hooks import CritMiddleware, Summary

__all__ = ["CritMiddleware", "Summary"]
