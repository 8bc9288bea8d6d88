"""One renderer a format. Each draws any Document, and knows nothing of its subject."""
