"""What the text and Markdown reports say, as blocks."""
