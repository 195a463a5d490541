"""Reading, running and testing the programs of `Code`."""
