"""Read and write Git objects, loose and packed."""
