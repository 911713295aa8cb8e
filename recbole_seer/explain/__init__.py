"""The explainer hook, and the built-in explainers as plugins of it."""
