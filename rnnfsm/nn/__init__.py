"""Recurrent networks and their losses, as torch modules."""
