"""Native samples."""
