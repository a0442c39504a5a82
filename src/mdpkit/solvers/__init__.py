"""The Bellman operator, graph analysis, methods and bounds."""
