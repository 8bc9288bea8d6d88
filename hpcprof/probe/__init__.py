"""What runs inside the user's interpreter. Standard library only, Python 3.8+."""
