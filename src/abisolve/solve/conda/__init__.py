"""The conda side of a solve: channels, their records, and py-rattler's solver."""
