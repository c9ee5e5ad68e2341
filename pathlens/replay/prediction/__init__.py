"""What a change would do, and which changes are worth trying."""
