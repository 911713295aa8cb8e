"""SeER with an encoder of your own in place of its recurrent network.

Run this file, or: run_recbole --model=SeER --encoder_class=own_encoder:Convolutional
"""

import torch


class Convolutional(torch.nn.Module):
    """The mean, over the song, of a convolution over four rows at a time."""

    def __init__(self, width):
        super().__init__()
        self.convolution = torch.nn.Conv1d(32, width, kernel_size=4, padding=3)
        self.output = torch.nn.Linear(width, width)

    def forward(self, rows, lengths):
        """From uint8 [song, row, 32], padded at the end, to [song, width]."""
        states = self.convolution(rows.transpose(1, 2) / 127)[:, :, : rows.shape[1]].relu()
        lengths = lengths.to(states.device)[:, None]
        is_row = torch.arange(rows.shape[1], device=states.device) < lengths
        return self.output((states * is_row[:, None]).sum(dim=2) / lengths.clamp(min=1))


if __name__ == "__main__":
    import recbole_seer

    # A saved model names the class, so it is given by the name under which it can be imported.
    result = recbole_seer.run_model({"model": "SeER", "encoder_class": "own_encoder:Convolutional"})
    print(result.test)
