"""An audit as text, as data and as notes to users. Its page is in report.html."""
