"""The folder that the drill's workers are given as `PERDURE_TOOLS`."""
