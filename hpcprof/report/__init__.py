"""Each subject defines its report once, as a Document, and each format has one renderer."""
