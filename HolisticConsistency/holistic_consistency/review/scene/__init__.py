"""Results as MRML nodes. Every function is handed its scene."""
