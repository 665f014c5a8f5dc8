"""Read and change the index, and compare it with the files beside it."""
