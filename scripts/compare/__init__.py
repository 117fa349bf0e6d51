"""`./dev compare`: runs two builds of tickwise on the same recordings."""
