"""Rows that are kept on disk from night to night, for as long as their fingerprints hold."""
