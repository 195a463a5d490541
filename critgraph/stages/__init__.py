"""One file per node of the graph, and the labeller: its prompt, its parser and its step."""
