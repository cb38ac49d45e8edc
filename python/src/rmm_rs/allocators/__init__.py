"""One module for each client, so that importing one does not need the others."""
