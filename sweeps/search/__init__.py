"""Search for the context that breaks a model or a claim, and tune baseline recipes."""
