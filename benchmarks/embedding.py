"""Real sentence embeddings, from models on huggingface.co, without PyTorch."""

from functools import cache, partial

import numpy as np

MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-quantised": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "e5": ("intfloat/e5-small-v2", "model.safetensors"),
}
DIM = 384
HEADS = 12


def embed(texts, model="minilm", *, prefix="", pooling="mean", normalise=True):
    """A float32 row for each text. `pooling` is "mean" or "cls"."""
    tokenizer, encoder = _load(model)
    encoded = [list(tokenizer.encode(prefix + text).ids) for text in texts]
    lengths = np.array([len(tokens) for tokens in encoded])
    vectors = np.empty((len(texts), DIM), np.float32)
    for length in np.unique(lengths):  # Texts of one length need no padding.
        alike = np.flatnonzero(lengths == length)
        for rows in np.array_split(alike, len(alike) // 64 + 1):
            states = encoder(np.array([encoded[row] for row in rows], np.int64))
            vectors[rows] = states[:, 0] if pooling == "cls" else states.mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True) if normalise else vectors


@cache
def _load(model):
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer, Truncation

    repository, file = MODELS[model]
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.padding = None
    tokenizer.truncation = Truncation(max_length=128)
    path = hf_hub_download(repository, file)
    if file.endswith(".safetensors"):
        return tokenizer.compile(), partial(_run_bert, load_file(path))
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return tokenizer.compile(), partial(_run_onnx, onnxruntime.InferenceSession(path, options))


def _run_onnx(session, tokens):
    ones = np.ones_like(tokens)
    inputs = {"input_ids": tokens, "attention_mask": ones, "token_type_ids": 0 * ones}
    return session.run(None, inputs)[0]


def _run_bert(weights, tokens):
    """BERT's forward pass, for a model that has no ONNX export."""
    from scipy.special import ndtr, softmax

    def dense(name, states):
        return states @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def layer_norm(name, states):
        centred = states - states.mean(axis=1, keepdims=True)
        scaled = centred / np.sqrt(np.square(centred).mean(axis=1, keepdims=True) + 1e-12)
        return scaled * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    count, length = tokens.shape
    states = weights["embeddings.word_embeddings.weight"][tokens]
    states += weights["embeddings.position_embeddings.weight"][:length]
    states += weights["embeddings.token_type_embeddings.weight"][0]
    states = layer_norm("embeddings", states.reshape(-1, DIM))
    for number in range(sum(name.endswith("query.bias") for name in weights)):
        layer = f"encoder.layer.{number}"
        query, key, value = (
            dense(f"{layer}.attention.self.{part}", states)
            .reshape(count, length, HEADS, -1)
            .swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        attention = softmax(query @ key.swapaxes(2, 3) / (DIM / HEADS) ** 0.5, axis=-1)
        mixed = (attention @ value).swapaxes(1, 2).reshape(-1, DIM)
        states += dense(f"{layer}.attention.output.dense", mixed)
        states = layer_norm(f"{layer}.attention.output", states)
        hidden = dense(f"{layer}.intermediate.dense", states)
        states += dense(f"{layer}.output.dense", hidden * ndtr(hidden))
        states = layer_norm(f"{layer}.output", states)
    return states.reshape(count, length, DIM)
