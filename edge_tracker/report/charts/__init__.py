"""Computes the geometry of the report's charts and diagrams. templates/charts.html renders it as SVG.

Charts with an axis use percentages as coordinates, so that the plot stretches to any page width while its text keeps
its size. Diagrams use a fixed SVG view box.
"""
