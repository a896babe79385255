"""Storage writes the result folder, and knows what it still lacks of a plan."""
