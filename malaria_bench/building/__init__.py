"""From a download to a built dataset."""
