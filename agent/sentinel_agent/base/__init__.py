"""The settings, the state folder and the records that every other folder uses."""
