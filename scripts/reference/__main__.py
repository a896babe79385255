"""Write the manual's generated pages from the code. `make docs` runs it."""

from scripts.reference.pages import FOLDER, pages

for name, text in pages().items():
    (FOLDER / name).write_text(text)
