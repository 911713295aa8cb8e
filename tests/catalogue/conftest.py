import mido
import pytest


@pytest.fixture
def write_midi():
    def write(path, pitches=(60, 64, 67)):
        track = mido.MidiTrack(mido.Message("note_on", note=pitch, velocity=90, time=240) for pitch in pitches)
        path.parent.mkdir(parents=True, exist_ok=True)
        mido.MidiFile(tracks=[track]).save(path)
        return path

    return write
