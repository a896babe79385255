"""A metric scores, guides or picks test inputs. Each family has a folder."""
