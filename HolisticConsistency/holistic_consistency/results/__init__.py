"""The result folder: all that passes from computing to reviewing."""
