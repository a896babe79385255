"""Read a study's YAML file into a checked `Study`."""
