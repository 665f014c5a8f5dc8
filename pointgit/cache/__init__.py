"""Indexes that only make answers quicker: losing one changes no answer."""
