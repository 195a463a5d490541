"""Reading the text of rules by program: their facts, what is personal in them, and where they conflict."""
