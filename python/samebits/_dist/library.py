"""The C API of samebits_dist.h."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p

from .._library import MAX_RANK, Layout, checked, function

MAX_AXES = 8
WORLD = EVERY_RANK = -1
REPLICATE, SHARD, PARTIAL = range(3)
_p = c_void_p


class MeshInfo(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in ("size", "rank", "axis_count")),
        ("names", c_char_p * MAX_AXES),
        ("lengths", c_int * MAX_AXES),
        ("coordinates", c_int * MAX_AXES),
    )


class Placement(ctypes.Structure):
    _fields_ = (("kind", c_int), ("dim", c_int), ("unit", c_int64))


class Sharded(ctypes.Structure):
    _fields_ = (
        ("mesh", _p),
        ("whole", Layout),
        ("local", Layout),
        ("offsets", c_int64 * MAX_RANK),
        ("placements", Placement * MAX_AXES),
    )


class Checkpoint(ctypes.Structure):
    _fields_ = (
        ("save", c_int64),
        ("metadata", c_char_p),
        ("count", c_int),
        ("names", POINTER(c_char_p)),
        ("tensors", POINTER(Layout)),
    )


class Piece(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("part", POINTER(Layout)),
        ("shape", POINTER(c_int64)),
        ("offsets", POINTER(c_int64)),
    )


fail = function("sb_fail", c_int, c_int, c_char_p)
last_error = function("sb_last_error", c_char_p)
available = function("sb_dist_available", c_int)
create_mesh = checked("sb_mesh_create", _p, c_int, c_int, _p, _p)
close_mesh = function("sb_mesh_close", None, _p)
along = checked("sb_mesh_along", _p, _p, c_int, _p)
describe = function("sb_mesh_describe", POINTER(MeshInfo), _p)
count = checked("sb_mesh_count", _p, _p)
agree = function("sb_mesh_agree", c_int, _p, c_int, c_char_p, c_char_p, c_size_t)

all_reduce = checked("sb_all_reduce", _p, c_char_p, _p, _p, _p)
reduce_scatter = checked("sb_reduce_scatter", _p, c_char_p, _p, c_int, _p, _p, _p)
all_gather = checked("sb_all_gather", _p, _p, c_int, _p, _p, _p)
all_to_all = checked("sb_all_to_all", _p, _p, c_int, _p, _p, _p, _p)
broadcast = checked("sb_broadcast", _p, _p, c_int, _p)
send = checked("sb_send", _p, _p, c_int, _p)
receive = checked("sb_receive", _p, _p, c_int, _p)
send_receive = checked("sb_send_receive", _p, _p, c_int, _p, c_int, _p)

release = function("sb_sharded_release", None, _p)
distribute = checked("sb_distribute", _p, _p, c_int, _p, _p)
from_local = checked("sb_sharded_from_local", _p, _p, _p, _p)
gather = checked("sb_sharded_gather", _p, c_int, _p)
redistribute = checked("sb_redistribute", _p, _p, _p)

save = checked("sb_checkpoint_save", _p, c_char_p, _p, _p, c_int, c_char_p)
open_checkpoint = checked("sb_checkpoint_open", _p, c_char_p)
close_checkpoint = function("sb_checkpoint_close", None, _p)
load = checked("sb_checkpoint_load", _p, _p, c_char_p, _p, _p)
read = checked("sb_checkpoint_read", _p, c_char_p, _p, _p)
begin_save = checked("sb_checkpoint_begin", c_char_p, _p)
write_pieces = checked("sb_checkpoint_write", c_char_p, c_int64, c_int, _p, c_int)
commit_save = checked("sb_checkpoint_commit", c_char_p, c_int64, c_int, c_char_p)
