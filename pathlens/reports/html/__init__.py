"""Reports as one HTML file that fetches nothing."""

from pathlens.reports.html.pages import comparison, report

__all__ = ["comparison", "report"]
