"""A model's costs as text and as data. Its page is in report.html."""
