"""From a table to its `Schema`: by the user, a known producer, or the headings and cells."""
