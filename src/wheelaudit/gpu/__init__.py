"""What is known about GPUs, their libraries and the projects that use them."""
