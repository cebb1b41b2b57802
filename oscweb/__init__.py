"""The web application: stores, authorizes and shows."""
