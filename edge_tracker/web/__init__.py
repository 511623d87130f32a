"""The browser pages. `server` is generic, and each subpackage is one page."""
