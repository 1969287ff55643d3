"""The statistics that several analyses share."""
