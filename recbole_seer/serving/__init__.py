"""The saved model: load, recommend, explain, add songs."""
