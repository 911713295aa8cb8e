"""SeER (Damak and Nasraoui, 2019): a user embedding times the last state of a sequence model over MIDI."""
