"""What `point doctor` looks at. A check only reads, and attaches a repair to what can be mended safely."""
