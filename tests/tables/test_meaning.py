"""Text by meaning, with the real all-MiniLM-L6-v2. The first run downloads it: 90 MB."""

import shutil
from pathlib import Path

import commands
import huggingface_hub
import numpy as np
import pytest

import nearkin
from nearkin.tables import meaning

run = commands.run
MODEL = "Xenova/all-MiniLM-L6-v2"
KNOWN = ["a violin or a cello", "heavy rain all day", "the puppy is barking", "she baked a loaf"]
ASKED = ["stringed instruments", "stormy weather", "dogs make noise", "fresh bread"]


@pytest.fixture(scope="module")
def folder():
    try:
        meaning.fetch(MODEL)
    except ValueError as error:
        pytest.skip(str(error))
    return Path(huggingface_hub.try_to_load_from_cache(MODEL, "tokenizer.json")).parent


def test_vectors_are_the_published_ones(folder):
    """The similarities are those in the README of sentence-transformers."""
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    vectors = meaning.load(MODEL).vectors([*texts, "word " * 2000])
    np.testing.assert_allclose(vectors[1:3] @ vectors[0], [0.6660, 0.1046], atol=1e-3)


def test_texts_match_without_a_word_in_common(folder, run):
    found = nearkin.join({"t": [*ASKED, None]}, {"t": KNOWN}, embed=MODEL)
    assert list(found.right_row.fillna(-1)) == [0, 1, 2, 3, -1]
    ran = run(f"similar a.csv --query hound --embed {MODEL}", a="\n".join(["text", *KNOWN]))
    assert ran.rows[0]["text"] == KNOWN[2]


def test_a_saved_model_holds_the_name_and_downloads_nothing(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    copy = shutil.copytree(folder, tmp_path / "copy")
    nearkin.AutoKNNClassifier(embed=copy).fit({"t": KNOWN}, list("abcd")).save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 100_000
    assert list(nearkin.load(tmp_path / "m").predict({"t": ASKED})) == list("abcd")
    shutil.rmtree(copy)
    meaning.load.cache_clear()
    with pytest.raises(ValueError, match="is not on this machine"):
        nearkin.load(tmp_path / "m").predict({"t": ASKED})


def test_what_cannot_be_embedded(tmp_path):
    with pytest.raises(ValueError, match="needs a column of text"):
        nearkin.TableEncoder(embed=MODEL).fit({"x": [1.5, 2]})
    with pytest.raises(ValueError, match=r"needs tokenizer\.json"):
        nearkin.TableEncoder(embed=tmp_path).fit({"t": KNOWN})
