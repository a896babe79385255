"""From a YAML file to a checked `Study`."""
