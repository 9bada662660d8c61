"""Finds a model's files in a folder or in the Hugging Face cache, and fetches them."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from pathlib import Path, PurePosixPath

from mempalace_mcp import endpoints
from mempalace_mcp.config import Embedding
from mempalace_mcp.errors import ModelUnavailable
from mempalace_mcp.vectors import profiles

# The files beside the tokenizer that say how a model is meant to be run.
POOLING, MODULES, ARCHITECTURE = "1_Pooling/config.json", "modules.json", "config.json"
# How protobuf encodes the key under which a tensor names its file. The name's length and the name follow.
_LOCATION = b"\x0a\x08location\x12"


@dataclass(frozen=True)
class ModelFiles:
    network: Path
    tokenizer: Path


def on_disk(settings: Embedding, palace: str) -> ModelFiles | None:
    """Return the model's files without using the network, or None if a hub model has yet to be fetched."""
    profile = profiles.of(settings)
    if _is_folder(settings, palace):
        folder = Path(palace, os.path.expanduser(settings.model))
        network = next((folder / name for name in profile.networks if (folder / name).is_file()), None)
        if network is None or not (folder / profile.tokenizer).is_file():
            raise ModelUnavailable(
                f"The model folder {folder} must hold {profile.tokenizer} and one of "
                f"{', '.join(profile.networks)}. Check embedding.model in config.toml."
            )
        return ModelFiles(network, folder / profile.tokenizer)
    for snapshot in _snapshots(settings.model):
        network = next((snapshot / name for name in profile.networks if (snapshot / name).is_file()), None)
        is_whole = network and all((network.parent / name).is_file() for name in external_weights(network))
        if network and is_whole and (snapshot / profile.tokenizer).is_file():
            return ModelFiles(network, snapshot / profile.tokenizer)
    return None


def complete(settings: Embedding, palace: str) -> ModelFiles:
    """Return the model's files, after fetching any that a hub model lacks.

    A failed download or another program can leave only a larger network in the cache. It serves until the one that
    the model's profile was fitted to can be fetched.
    """
    if (found := on_disk(settings, palace)) is None:
        return fetch(settings)
    if not _is_folder(settings, palace):
        _fetch_configuration(settings.model, found.tokenizer.parent.name)
        if settings.model in profiles.BY_MODEL and not found.network.match(profiles.of(settings).networks[0]):
            with suppress(ModelUnavailable):
                return fetch(settings)
    return found


def fetch(settings: Embedding) -> ModelFiles:
    profile, model = profiles.of(settings), settings.model
    failure: Exception | None = None
    try:
        tokenizer = _download(model, profile.tokenizer, profiles.REVISIONS.get(model))
        revision = tokenizer.parent.name  # So that all the files are of one commit.
        _fetch_configuration(model, revision)
        for name in profile.networks:
            try:
                network = _download(model, name, revision)
            except Exception as error:  # noqa: BLE001 - the hub's errors share no base class
                failure = error
                continue
            for weights in external_weights(network):
                _download(model, str(PurePosixPath(name).parent / weights), revision)
            return ModelFiles(network, tokenizer)
    except Exception as error:  # noqa: BLE001
        failure = error
    advice = endpoints.proxy_problem(failure) or "Check the network and embedding.model in config.toml."
    raise ModelUnavailable(
        f"The model {model} is not on disk and could not be fetched ({type(failure).__name__}). "
        f"{advice} Then run 'mempalace doctor --fetch-models'."
    ) from failure


def external_weights(network: Path) -> list[str]:
    """Return the names of the files beside a network that hold its weights, such as `model.onnx_data`."""
    names = set()
    with suppress(OSError, ValueError), network.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        at = 0
        while (found := data.find(_LOCATION, at)) >= 0:
            at = found + len(_LOCATION) + 1
            size = data[at - 1 : at]
            if size and size[0] < 0x80:
                names.add(os.fsdecode(data[at : at + size[0]]))
    # ONNX Runtime refuses a name that leaves the network's folder, and we neither read nor fetch one.
    return sorted(name for name in names if re.fullmatch(r"[\w.:-]+(/[\w.:-]+)*", name) and ".." not in name)


def _is_folder(settings: Embedding, palace: str) -> bool:
    name = settings.model
    return name.startswith((".", "~")) or os.path.isabs(name) or Path(palace, name).is_dir()


def _fetch_configuration(model: str, revision: str) -> None:
    for name in (POOLING, MODULES, ARCHITECTURE) if model not in profiles.BY_MODEL else ():
        with suppress(Exception):  # Many models have none of them, and a mirror may say so in any way.
            _download(model, name, revision)


def _download(model: str, name: str, revision: str | None) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(model, name, revision=revision))


def _snapshots(model: str) -> list[Path]:
    """Return the cached revisions of a model, the pinned one first. Any program may move the cache's `main`."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub
    from huggingface_hub import constants

    try:
        if model not in profiles.BY_MODEL:  # This refuses a name that no model can have, but is slow to import.
            huggingface_hub.try_to_load_from_cache(model, ARCHITECTURE)
        cached = Path(constants.HF_HUB_CACHE, f"models--{model.replace('/', '--')}")
        main = (cached / "refs/main").read_text("ascii").strip() if (cached / "refs/main").is_file() else None
        pinned = profiles.REVISIONS.get(model)
        return sorted(cached.glob("snapshots/*"), key=lambda one: (one.name != pinned, one.name != main, one.name))
    except (ValueError, OSError) as error:
        raise ModelUnavailable(f"Cannot look up the model {model!r}: {error} Check config.toml.") from error


if __name__ == "__main__":
    # The set-up scripts fetch the default model this way, which touches no palace.
    try:
        complete(Embedding(), os.devnull)
    except ModelUnavailable as problem:
        sys.exit(str(problem))
