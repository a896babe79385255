"""A generator makes test inputs. Each family has a folder."""
