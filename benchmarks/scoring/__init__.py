"""Scores result files against labels. It shares no matching or counting code with the product that it scores."""
