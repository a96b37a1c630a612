"""People on one server who have agreed to write to each other."""
