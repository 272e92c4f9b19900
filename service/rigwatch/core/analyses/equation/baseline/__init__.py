"""The healthy rig's equations, and the test of a window against them."""
