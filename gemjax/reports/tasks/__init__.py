"""The report sections and the rendering of each built-in task family."""
