"""Reading the option that a reply chooses."""
