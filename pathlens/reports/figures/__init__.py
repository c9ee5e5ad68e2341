"""The report's charts as Matplotlib figures."""
