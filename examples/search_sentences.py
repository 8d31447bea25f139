"""Search sentences that belong to several tenants, each of whom may see only their own."""

import tempfile
from pathlib import Path

from sklearn.feature_extraction.text import HashingVectorizer

import nearkin

COLUMNS = 1024
DOCUMENTS = {
    "acme/refunds": ("acme", "Refunds are paid within five working days."),
    "acme/password": ("acme", "To reset your password, open the settings page."),
    "acme/shipping": ("acme", "We ship parcels to most countries in Europe."),
    "birch/password": ("birch", "A forgotten password can be reset by the help desk."),
    "birch/holidays": ("birch", "The office is closed on public holidays."),
}


def embed(sentences):
    """Counts of letter groups. For search by meaning, call a sentence embedding model here."""
    hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), n_features=COLUMNS)
    return hasher.transform(sentences).toarray()


def put(index, documents):
    tenants, texts = zip(*documents.values(), strict=True)
    index.upsert(embed(texts), list(documents), metadata={"tenant": tenants, "text": texts})


def ask(index, tenant, question):
    _, ids = index.search(embed([question]), k=1, where={"tenant": tenant})
    print(f"{tenant}:", *index.metadata(ids[0])["text"] if ids.size else ["nothing found"])


index = nearkin.Index(columns=COLUMNS, metric="cosine", dtype="float32")
put(index, DOCUMENTS)
ask(index, "acme", "How do I reset my password?")
ask(index, "birch", "How do I reset my password?")

put(index, {"acme/password": ("acme", "To reset your password, ask for a link by e-mail.")})
with tempfile.TemporaryDirectory() as folder:
    index.save(Path(folder, "sentences.nearkin"))
    index = nearkin.load(Path(folder, "sentences.nearkin"))
ask(index, "acme", "How do I reset my password?")
ask(index, "cedar", "How do I reset my password?")
