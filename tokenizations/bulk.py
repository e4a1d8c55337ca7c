"""Encoding a whole corpus. SentencePiece finds the same Unigram cuts as tokenizers, far faster."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from tokenizations.unigram import FIRST_BYTE, FIRST_PIECE, UNK, Unigram


class BulkEncoder:
    def __init__(self, tokenizer: Unigram) -> None:
        kinds, model = ModelProto.SentencePiece, ModelProto()
        for id_, (piece, score) in enumerate(tokenizer.scores):
            if id_ < FIRST_BYTE:
                kind = kinds.UNKNOWN if id_ == UNK else kinds.CONTROL
            elif id_ < FIRST_PIECE:
                kind = kinds.BYTE
            else:
                kind = kinds.NORMAL if tokenizer.can_match(piece) else kinds.UNUSED
            model.pieces.add(piece=piece, score=score, type=kind)
        model.trainer_spec.byte_fallback = True
        rules = model.normalizer_spec
        rules.add_dummy_prefix = rules.remove_extra_whitespaces = rules.escape_whitespaces = False
        self._processor = SentencePieceProcessor(model_proto=model.SerializeToString())
        self._tokenizer = tokenizer
        # SentencePiece has its own ways with these.
        self._awkward = ["\0", "▁", *tokenizer.reserved]

    def encode_all(self, texts: Sequence[str]) -> list[NDArray[np.integer]]:
        """What `Unigram.encode` gives for each text, on all cores."""
        encoded = self._processor.encode(
            list(texts), return_type="numpy", num_threads=os.process_cpu_count()
        )
        return [
            np.array(self._tokenizer.encode(text))
            if any(awkward in text for awkward in self._awkward)
            else ids
            for text, ids in zip(texts, encoded, strict=True)
        ]
