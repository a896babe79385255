"""A generator makes test inputs. Each family of generators has a folder."""
