"""The parts of the `Sql` task."""
