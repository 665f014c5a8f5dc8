"""Publish and fetch Points."""
