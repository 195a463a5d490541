"""Reading JSON values, and validating them."""
