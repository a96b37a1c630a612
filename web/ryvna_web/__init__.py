"""What people and models read: templates, styles and guide text. No logic."""
