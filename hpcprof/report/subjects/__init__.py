"""What is said of each subject. They choose, order and label figures, and compute none."""
