"""Take secrets out of Points that are already stored."""
