"""What the threads that are not running wait for. See docs/waits.md."""
