"""Makes torch.compile run functions as they are: its generated loops bypass the dispatcher."""

import contextlib
import sys

from .._startup._samebits_startup import after_import


def force_eager(undo: contextlib.ExitStack) -> None:
    """Until `undo` closes. Dynamo takes a second to import, so this waits for the program to."""

    def force() -> None:
        frames = sys.modules["torch._dynamo.eval_frame"]
        undo.callback(frames._set_stance, frames._set_stance(frames.DynamoStance("force_eager")))
        # The program may set another stance.
        undo.callback(setattr, frames, "_callback_from_stance", frames._callback_from_stance)
        vars(frames)["_callback_from_stance"] = lambda callback: None

    undo.callback(after_import("torch._dynamo.eval_frame", force))
