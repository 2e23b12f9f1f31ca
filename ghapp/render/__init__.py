"""One typed report to Markdown, HTML, text or JSON. Pure."""
