"""The Python side of `samebits bench`: answers the requests of one test. See process.h."""

import importlib
import json
import os
import signal
import socket
import sys
import traceback
from io import BufferedRWPair
from pathlib import Path

from samebits_plugins import Plugin
from samebits_shared import Code, Failure, Json

CHANNEL = 3
# The module that answers each request. The others are a plug-in's.
PEER_REQUESTS = {
    **dict.fromkeys(("open", "run", "fetch", "close", "profile"), "samebits_peers"),
    **dict.fromkeys(("load_model", "generate"), "samebits_llama"),
    "train": "samebits_train",
}


def code_of(error: Exception, action: str) -> Code:
    if isinstance(error, Failure):
        return error.code
    if isinstance(error, ImportError | NotImplementedError):
        return Code.INCOMPATIBLE
    if isinstance(error, OSError | MemoryError):
        return Code.SYSTEM
    return Code.CONFIG if action in ("describe", "create") else Code.BACKEND


def message_of(error: Exception) -> str:
    if isinstance(error, Failure):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return f"{error} in {sys.executable}; SAMEBITS_PYTHON names the Python to use"
    place = traceback.extract_tb(error.__traceback__)[-1]
    ours = Path(place.filename).parent == Path(__file__).parent or place.filename.startswith("<")
    where = "" if ours else f" ({place.filename}, line {place.lineno})"
    return f"{type(error).__name__}: {error}{where}"


def answer(request: Json, channel: BufferedRWPair, plugin: Plugin) -> tuple[Json, list[memoryview]]:
    action = request["do"]
    if action not in PEER_REQUESTS:
        return getattr(plugin, action)(request) or {}, []
    # The bytes are taken first, so that no failure can leave them in the channel.
    request["data"] = [channel.read(each["bytes"]) for each in request.get("inputs", [])]
    # Only the peers need NumPy.
    module = importlib.import_module(PEER_REQUESTS[action])
    reply: Json = getattr(module, f"{action}_call")(request)
    return reply, reply.pop("data", [])


def serve(channel: BufferedRWPair, plugin: Plugin) -> None:
    for line in channel:
        request = json.loads(line)
        try:
            reply, pieces = answer(request, channel, plugin)
            text = json.dumps(reply, allow_nan=False, ensure_ascii=False)
        except Exception as error:
            failure = {"code": code_of(error, request["do"]), "message": message_of(error)}
            text, pieces = json.dumps(failure, ensure_ascii=False), []
        channel.writelines([text.encode(errors="replace"), b"\n", *pieces])
        channel.flush()


def main() -> None:
    os.set_inheritable(CHANNEL, False)
    sys.path.append(os.getcwd())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    plugin = Plugin()
    try:
        serve(socket.socket(fileno=CHANNEL).makefile("rwb"), plugin)
    except ConnectionError:
        pass  # the test's process has gone
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        plugin.teardown({})


if __name__ == "__main__":
    main()
