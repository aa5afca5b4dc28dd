"""The folder on the child's import path. Nothing in it may import `sm12x_patcher`."""
