"""The parts of the `Math` task."""
