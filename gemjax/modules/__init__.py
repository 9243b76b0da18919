"""Neural network components that are independent of tasks, optimisers and storage.

Array shapes use the axis letters of docs/reference/glossary.md.
"""
