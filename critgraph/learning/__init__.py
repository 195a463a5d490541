"""Building a bank from small models' mistakes."""
