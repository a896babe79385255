"""A metric scores, guides or picks test inputs. Each family of metrics has a folder."""
