"""The local page for looking at results and correcting them."""
