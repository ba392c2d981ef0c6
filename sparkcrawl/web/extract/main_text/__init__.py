"""Finds a page's main text, which is what is left without menus, footers and the like."""
