import pickle

import numpy as np
import pytest
from made_models import CARD, content
from threadpoolctl import threadpool_limits

from emitprint import storage
from emitprint.encoders import model as model_file
from emitprint.encoders.model import Model
from emitprint.errors import UsageError
from emitprint.io.frames import Frames


def test_a_model_survives_a_file_storage_and_another_process(tmp_path):
    model = Model(content())
    model.write(tmp_path / "m.model")
    read = Model.read(tmp_path / "m.model")
    assert read.card == CARD
    assert read.arrays["centres"].tolist() == [[1, 0], [0, 1]]
    assert read == storage.restore(storage.dump(read), Model) == pickle.loads(pickle.dumps(read)) == model


def test_frames_of_any_length_are_cropped_or_padded_and_normalised():
    model = Model(content())
    frames = Frames.of_rows([np.full(100, 5.0), np.full(8, -0.1j)], 1e6)
    np.testing.assert_allclose(model.embed(frames), [[32, 0], [0, -16]], atol=1e-4)
    assert model.embed(frames[:0]).shape == (0, 2)


def test_an_output_that_the_network_lacks_is_named():
    with pytest.raises(UsageError, match="gives logits"):
        Model(content()).outputs(Frames.of_rows([np.ones(32)], 1e6), "logits")


@pytest.mark.parametrize("threads", [1, 3])
def test_pieces_come_back_in_order_on_any_number_of_threads(monkeypatch, threads):
    monkeypatch.setattr(model_file, "SAMPLES_A_PIECE", 7 * 32)
    model, angles = Model(content()), np.arange(100)
    frames = Frames.of(np.exp(1j * angles)[:, None].repeat(32, axis=1), 1e6)
    expected = 32 * np.column_stack([np.cos(angles), np.sin(angles)])
    with threadpool_limits(threads):
        np.testing.assert_allclose(model.embed(frames), expected, atol=1e-4)
        np.testing.assert_allclose(model.run(frames.iq, "embedding")[0], expected, atol=1e-4)
