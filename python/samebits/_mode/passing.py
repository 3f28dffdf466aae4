"""The operators that keep PyTorch's kernels. A name covers all of its overloads and forms."""

import torch

# On any device, these move, select, compare or describe elements.
_EXACT = """
_efficientzerotensor _new_zeros_with_same_feature_meta empty empty_like empty_permuted
empty_strided eye fill from_file full full_like new_empty new_empty_strided new_full new_ones
new_zeros ones ones_like scalar_tensor tril_indices triu_indices zero zeros zeros_like

_chunk_cat _conj_physical _copy_from _copy_from_and_resize _lazy_clone _local_scalar_dense
_pack_padded_sequence _pin_memory _resize_output _stack _to_copy _unsafe_view as_strided
as_strided_scatter block_diag cat channel_shuffle clone complex conj_physical constant_pad_nd copy
detach diag_embed diagonal_backward diagonal_scatter flip im2col lift native_channel_shuffle
pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d repeat
repeat_interleave replication_pad1d replication_pad2d replication_pad3d resize resize_as roll rot90
select_backward select_scatter set shallow_copy_data slice_backward slice_scatter squeeze stack t
transpose tril triu unsafe_split unsafe_split_with_sizes unsqueeze
lu_unpack

_unsafe_index _unsafe_masked_index embedding gather index index_fill index_select masked_fill
masked_scatter masked_scatter_backward masked_select nonzero nonzero_static take where

__ilshift__ __irshift__ __lshift__ __rshift__ _is_all_true _is_any_true all any argmax argmin
bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor bucketize ceil
copysign count_nonzero eq equal floor frac frexp ge gt heaviside isin isinf isnan isneginf isposinf
le logical_and logical_not logical_or logical_xor lt nan_to_num ne nextafter searchsorted sign
hash_tensor signbit threshold threshold_backward trunc

_assert_async _assert_scalar _assert_tensor_metadata _functional_assert_async
_functional_assert_scalar _has_same_storage_numel _linalg_check_errors _make_dep_token _print
is_pinned is_same_size is_set_to record_stream

_coalesced _dimI _dimV _nnz _sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors
_to_sparse _to_sparse_csr dense_dim is_coalesced sparse_compressed_tensor sparse_coo_tensor
sparse_dim
"""

# The CPU's kernel takes single IEEE operations or integer steps, in a fixed order.
_SERIAL = """
_amp_update_scale
_cummax_helper _cummin_helper _prelu_kernel _prelu_kernel_backward _unique _unique2
adaptive_max_pool2d
adaptive_max_pool3d bincount col2im cumprod fmod hardshrink hardshrink_backward hardtanh_backward
fractional_max_pool2d fractional_max_pool3d
histc kthvalue leaky_relu leaky_relu_backward max max_pool2d_with_indices
max_pool2d_with_indices_backward max_pool3d_with_indices max_pool3d_with_indices_backward median min
mode nanmedian random randperm remainder round scatter softshrink_backward
unfold_backward unique_consecutive unique_dim unique_dim_consecutive
segment_reduce _segment_reduce_backward
"""

# The CPU's kernel only calls other operators, each of which meets the mode in its turn.
_COMPOSED = """
_batch_norm_with_update_functional _embedding_bag_backward _native_batch_norm_legit_functional
affine_grid_generator
_grouped_mm _native_batch_norm_legit_no_training _trilinear _unsafe_index_put
_unsafe_masked_index_put_accumulate adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
allclose avg_pool1d bartlett_window binary_cross_entropy_with_logits blackman_window celu cummax
cummin deg2rad dist embedding_renorm fft_fftfreq fft_rfftfreq hamming_window hann_window hardtanh
index_put ldexp log_softmax logsumexp native_dropout native_dropout_backward normal_functional
rad2deg rand rand_like randint randint_like randn randn_like rsub
glu_backward_jvp rrelu_with_noise_backward rrelu_with_noise_functional soft_margin_loss
soft_margin_loss_backward softmax _histogramdd_bin_edges logcumsumexp
cholesky_solve
"""

_EXACT_NAMES = frozenset(_EXACT.split())
_CPU_NAMES = frozenset((_SERIAL + _COMPOSED).split())


def is_view(schema: torch.FunctionSchema) -> bool:
    return any(out.alias_info and not out.alias_info.is_write for out in schema.returns)


def is_exact(stem: str) -> bool:
    """The names that end in _copy are views that copy, but for one."""
    return stem in _EXACT_NAMES or (stem.endswith("_copy") and stem != "index_copy")


def passes_on_cpu(stem: str) -> bool:
    return stem in _CPU_NAMES or stem.startswith("_foreach_")
