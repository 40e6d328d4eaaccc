"""Pages and spreadsheets, in which whatever a user wrote stays text."""
