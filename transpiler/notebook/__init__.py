"""Views of Buffers, pipelines and their runs. Each has plain text, and HTML that needs no script."""
