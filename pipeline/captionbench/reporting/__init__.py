"""From scored cells to tables and plots."""
