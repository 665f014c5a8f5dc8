"""Keep indexes that only make answers quicker: losing one changes no answer."""
