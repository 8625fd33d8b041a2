"""From a fitted formula to the one that a person would have written."""
