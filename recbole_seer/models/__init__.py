"""Scores, losses and training, free of RecBole."""
