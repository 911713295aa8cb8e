"""Users' tables in, songs and plays out; the feature cache; the demo set."""
