"""Sphinx's settings."""

import stridekit

project = "stridekit"
release = stridekit.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

autodoc_default_options = {"members": True}
autodoc_typehints = "none"
default_role = "literal"
myst_heading_anchors = 3

html_theme = "furo"
html_show_copyright = False
