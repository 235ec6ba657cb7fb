"""A wheel, an sdist or an installed distribution in, facts about it out."""
