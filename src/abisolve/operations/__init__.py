"""Each job from start to finish: one request in, one result out. Nothing here prints."""
