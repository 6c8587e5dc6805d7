"""The commands that grade patches, run agents and report scores."""
