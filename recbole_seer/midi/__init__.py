"""MIDI bytes to notes in seconds, notes to rows and frames, and clips."""
