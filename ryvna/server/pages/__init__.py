"""What all pages share, and the pages that come before the dashboard: setting up and signing in."""
