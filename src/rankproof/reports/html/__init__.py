"""`--html`: one self-contained page for a result, with no script and no outside resource."""

from rankproof.reports.html.page import render_html, write_html

__all__ = ["render_html", "write_html"]
