"""The settings in force, and what this build and machine offer."""

import contextlib
import ctypes
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p

from . import _pools
from ._library import (
    CPU,
    CUDA,
    DEVICES,
    INHERIT,
    ISAS,
    c_text,
    checked,
    device_at,
    device_name,
    function,
)

THREAD, PROCESS = 0, 1
# Those that `settings` or `configure` has set or displaced, on any thread.
arithmetics_so_far: set[str] = set()

_set = checked("sb_set", c_int, c_int, c_int)
_get = checked("sb_get", c_int, c_int, c_void_p)
_parse = checked("sb_setting_parse", c_int, c_char_p, c_void_p)
_resolve = checked("sb_options_resolve", c_void_p)
_isa_available = function("sb_isa_available", c_int, c_int)
_device_available = function("sb_device_available", c_int, c_int)
_device_count = function("sb_device_count", c_int, c_int)
_last_error = function("sb_last_error", c_char_p)


class _Info(ctypes.Structure):
    """sb_setting_info."""

    _fields_ = (
        ("name", c_char_p),
        ("variable", c_char_p),
        ("lowest", c_int),
        ("highest", c_int),
        ("value_name", ctypes.CFUNCTYPE(c_char_p, c_int)),
        ("choices", c_char_p),
        ("default_text", c_char_p),
        ("offset", c_size_t),
    )


_describe = function("sb_setting_describe", ctypes.POINTER(_Info), c_int)
_INFOS = [info.contents for info in itertools.takewhile(bool, map(_describe, itertools.count()))]
_NUMBERS = {info.name.decode(): number for number, info in enumerate(_INFOS)}
_OF_A_CALL = {info.name.decode(): info for info in _INFOS if info.offset}


class _Options(ctypes.Structure):
    _fields_ = (("size", c_size_t), *((name, c_int) for name in _OF_A_CALL))


_INHERITED = bytes(_Options(ctypes.sizeof(_Options), *[INHERIT] * len(_OF_A_CALL)))


@dataclasses.dataclass(frozen=True)
class Settings:
    level: int
    threads: int
    isa: str
    device: str
    arithmetic: str = "ieee"


def _resolved(**given: int) -> _Options:
    found = _Options.from_buffer_copy(_INHERITED)
    for name, value in given.items():
        setattr(found, name, value)
    _resolve(byref(found))
    return found


@functools.cache
def name_of(setting: str, value: int) -> str:
    name: bytes = _OF_A_CALL[setting].value_name(value)
    return name.decode()


def current_settings() -> Settings:
    """What a call on this thread would use now."""
    found = _resolved()
    values = {name: getattr(found, name) for name in _OF_A_CALL}
    for name, info in _OF_A_CALL.items():
        if info.value_name:
            values[name] = name_of(name, values[name])
    return Settings(**values)


def arithmetic_in_force() -> str:
    """Quicker than `current_settings`, and it opens no GPU."""
    return name_of("arithmetic", _resolved(device=CPU).arithmetic)


def stored(scope: int, name: str) -> int:
    """What was last set in that scope, or INHERIT."""
    found = c_int()
    _get(scope, _NUMBERS[name], byref(found))
    return found.value


def parse(name: str, value: object) -> int:
    parsed = c_int()
    spelled = str(int(value) if isinstance(value, bool) else value)
    _parse(_NUMBERS[name], c_text(spelled), byref(parsed))
    return parsed.value


def change(scope: int, **values: object) -> dict[int, int]:
    """Sets all that are not None, or none of them. Returns what `restore` takes."""
    earlier: dict[int, int] = {}
    try:
        for name, value in values.items():
            if value is not None:
                before = stored(scope, name)
                _set(scope, _NUMBERS[name], parse(name, value))
                earlier[_NUMBERS[name]] = before
    except Exception:
        restore(scope, earlier)
        raise
    return earlier


def restore(scope: int, earlier: dict[int, int]) -> None:
    for number, value in earlier.items():
        _set(scope, number, value)


def chosen_arithmetic() -> str | None:
    """The one in force, unless it is the environment's or the default."""
    is_set = any(stored(scope, "arithmetic") != INHERIT for scope in (THREAD, PROCESS))
    return arithmetic_in_force() if is_set else None


def _adopt_arithmetic(arithmetic: str | None) -> None:
    """In a pool's worker, in place of whatever the thread that started it had."""
    for scope in (THREAD, PROCESS):
        _set(scope, _NUMBERS["arithmetic"], INHERIT)
    configure(arithmetic=arithmetic)


def _capture_arithmetic() -> Callable[[], None]:
    return functools.partial(_adopt_arithmetic, chosen_arithmetic())


def pass_arithmetic_to_pools() -> None:
    _pools.pass_on(_capture_arithmetic)


def _change_for_program(scope: int, **values: object) -> dict[int, int]:
    """As `change`, for a setting that the program itself asks for."""
    if values["arithmetic"] is None:
        return change(scope, **values)
    pass_arithmetic_to_pools()
    before, earlier = arithmetic_in_force(), change(scope, **values)
    arithmetics_so_far.update((before, name_of("arithmetic", stored(scope, "arithmetic"))))
    return earlier


@contextlib.contextmanager
def settings(
    *,
    level: int | None = None,
    threads: int | None = None,
    isa: str | None = None,
    device: str | None = None,
    arithmetic: str | None = None,
    dump: bool | None = None,
    overflow: bool | None = None,
) -> Iterator[Settings]:
    """Changes settings for the calling thread, within a `with` block."""
    earlier = _change_for_program(
        THREAD,
        level=level,
        threads=threads,
        isa=isa,
        device=device,
        dump=dump,
        arithmetic=arithmetic,
        overflow=overflow,
    )
    try:
        yield current_settings()
    finally:
        restore(THREAD, earlier)


def configure(
    *,
    level: int | None = None,
    threads: int | None = None,
    isa: str | None = None,
    device: str | None = None,
    arithmetic: str | None = None,
    dump: bool | None = None,
    overflow: bool | None = None,
) -> None:
    """Changes settings for every thread, from now on."""
    _change_for_program(
        PROCESS,
        level=level,
        threads=threads,
        isa=isa,
        device=device,
        dump=dump,
        arithmetic=arithmetic,
        overflow=overflow,
    )


def instruction_sets() -> list[str]:
    """Those that this machine can run."""
    return [name for number, name in enumerate(ISAS) if _isa_available(number)]


def devices() -> dict[str, str | None]:
    """For each device, None if it can be used, or else what this build or machine lacks.

    "cuda" is NVIDIA's first GPU, and any others are "cuda:1" and so on.
    """
    later_gpus = [device_at(CUDA, ordinal) for ordinal in range(1, _device_count(CUDA))]
    return {
        device_name(device): None
        if _device_available(device)
        else _last_error().decode(errors="replace")
        for device in (*range(len(DEVICES)), *later_gpus)
    }
