"""Texts as vectors of their meaning, by a pretrained sentence model that the user names.

ONNX Runtime runs the model, so no code comes with it. It is downloaded only when the user gives its
name: a saved model that holds the name never causes a download.
"""

import functools
import importlib.util
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nearkin.base.threads import pieces, usable_threads

NETWORKS = "onnx/model.onnx", "model.onnx"
SETTINGS = "sentence_bert_config.json", "1_Pooling/config.json"
MOST_TOKENS = 256  # of a text, unless the model has a limit of its own
BATCH_TOKENS = 2048


class SentenceModel:
    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = usable_threads()
        network = next(folder / name for name in NETWORKS if (folder / name).is_file())
        self._network = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
        found = (folder / name for name in SETTINGS if (folder / name).is_file())
        settings = {
            key: own for path in found for key, own in json.loads(path.read_bytes()).items()
        }
        self._pools_first = bool(settings.get("pooling_mode_cls_token"))
        # Texts are batched by length, so they need no padding.
        described = json.loads((folder / "tokenizer.json").read_bytes())
        longest = settings.get("max_seq_length") or MOST_TOKENS
        truncation = {"max_length": longest, "strategy": "LongestFirst", "stride": 0}
        described |= {"padding": None, "truncation": truncation | {"direction": "Right"}}
        self._tokenizer = Tokenizer.from_str(json.dumps(described)).compile()

    def vectors(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row of length 1 for each of at least one text."""
        cleaned = (text.encode(errors="replace").decode() for text in texts)
        tokens = [self._tokenizer.encode(text).ids for text in cleaned]
        lengths, parts, done = np.array(list(map(len, tokens))), [], 0
        for length in np.unique(lengths).tolist():
            members = np.flatnonzero(lengths == length)
            for part in pieces(len(members), BATCH_TOKENS // max(1, length)):
                logging.getLogger("nearkin").info("Embedding", extra={"done": done / len(tokens)})
                parts.append(self._pooled(np.array([tokens[at] for at in members[part]], np.int64)))
                done += len(parts[-1])
        vectors = np.empty((len(tokens), parts[0].shape[1]), np.float32)
        vectors[np.argsort(lengths, kind="stable")] = np.concatenate(parts)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def _pooled(self, ids: NDArray[np.int64]) -> NDArray[np.float32]:
        given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        inputs = {each.name: given[each.name] for each in self._network.get_inputs()}
        found = np.asarray(self._network.run(None, inputs)[0], np.float32)
        if found.ndim == 2:  # the network has pooled them
            return found
        return found[:, 0] if self._pools_first else np.asarray(found.mean(axis=1))


def fetch(name: str | os.PathLike[str]) -> str:
    """Download a model, unless it is here. Returns the name by which `load` finds it."""
    name = os.path.abspath(name) if os.path.isdir(name) else os.fspath(name)
    _require_extra()
    if _local_folder(name) is None:
        from huggingface_hub import snapshot_download

        try:
            snapshot_download(name, allow_patterns=[*NETWORKS, *SETTINGS, "tokenizer.json"])
        except Exception as error:  # the hub's errors have no common base
            cause = str(error).strip().partition("\n")[0]
            raise ValueError(
                f"The model {name!r} is no folder, and could not be downloaded: {cause}"
            ) from error
        if _local_folder(name) is None:
            raise ValueError(_lacks_files(name))
    return name


@functools.lru_cache(2)
def load(name: str) -> SentenceModel:
    """A model that is on this machine."""
    _require_extra()
    folder = _local_folder(name)
    if folder is None:
        raise ValueError(
            f"The sentence model {name!r} is not on this machine. Put its folder back, or download "
            f"it with nearkin.tables.meaning.fetch({name!r})."
        )
    return SentenceModel(folder)


def _local_folder(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    if os.path.isdir(name):
        if not _is_whole(Path(name)):
            raise ValueError(_lacks_files(name))
        return Path(name)
    try:
        found = try_to_load_from_cache(name, "tokenizer.json")
    except ValueError:  # it is not even a model's name
        return None
    return Path(found).parent if isinstance(found, str) and _is_whole(Path(found).parent) else None


def _is_whole(folder: Path) -> bool:
    return (folder / "tokenizer.json").is_file() and any((folder / n).is_file() for n in NETWORKS)


def _lacks_files(name: str) -> str:
    return (
        f"The model {name!r} needs tokenizer.json, and onnx/model.onnx or model.onnx. Name one in "
        "the ONNX format, such as Xenova/all-MiniLM-L6-v2."
    )


def _require_extra() -> None:
    if not all(map(importlib.util.find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
        raise ValueError("Text by meaning needs an extra: install nearkin with [embed].")
