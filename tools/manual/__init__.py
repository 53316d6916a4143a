"""Build the manual: `python -m tools.manual`. It is docs/, with the pages that are generated from the code."""
