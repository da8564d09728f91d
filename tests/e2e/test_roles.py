"""The fit's table of roles, without a server: which role each name suggests."""

import runpy

import pytest

from harness import CHECKOUT

ROLES = runpy.run_path(CHECKOUT / "server/worker/python/census_worker/fit/roles.py")

# Names as models spell them. Many match several patterns, so these also hold the table's order.
SCALARS = {
    "FLAG": "bias qkv_bias use_dropout is_causal batch_first qk_norm output_attentions add_norm",
    "RATE": "dropout attn_drop drop_path_rate p attention_probs_dropout_prob",
    "EPSILON": "eps layer_norm_eps layer_norm_epsilon",
    "CONFIG": "config cfg args model_config hparams",
    "SPATIAL_AXES": "ndim ndims spatial_dims",
    "GRAPH": "adj adj_mx norm_adj adjacency_matrix gso laplacian",
    "DEVICE": "device",
    "DTYPE": "dtype param_dtype",
    "NORM": "norm norm_layer normalization",
    "ACTIVATION": "act act_layer hidden_act activation_fn",
    "KV_HEADS": "num_key_value_heads n_kv_heads kv_heads num_query_groups n_local_heads",
    "HEAD_WIDTH": "head_dim dim_head d_head head_size attention_head_size rotary_dim d_kv",
    "HEADS": "heads num_heads n_head nhead num_attention_heads numHeads no_of_heads",
    "KEY_WIDTH": "d_k d_v dk key_dim value_size",
    "RATIO": "mlp_ratio ff_mult mult ffn_expansion_factor",
    "REDUCTION": "reduction reduction_ratio r ratio sr_ratio",
    "MAX_LENGTH": "max_len max_seq_len max_position_embeddings block_size n_ctx context_length",
    "LENGTH": "seq_len length num_patches num_tokens n_nodes timesteps",
    "FRAMES": "frames num_frames n_segment",
    "BATCH": "batch_size max_batch_size bsz",
    "WINDOW": "window_size win_size chunk_size grid_size ws",
    "PATCH": "patch patch_size temporal_patch_size",
    "RESOLUTION": "input_resolution img_size image_size fmap_size",
    "ROWS": "height img_h rows",
    "COLUMNS": "cols img_w image_width",
    "VOCABULARY": "vocab_size src_vocab num_embeddings n_items",
    "KERNEL": "kernel_size conv_kernel_size ks ksize k_size",
    "STRIDE": "stride dilation scale_factor",
    "ZERO": "padding shift_size layer_idx layer_id start_pos",
    "GROUPS": "groups num_groups cardinality",
    "DEPTH": "depth depths num_layers num_hidden_layers n_blocks num_experts",
    "CLASSES": "num_classes n_class num_labels",
    "INNER": "intermediate_size d_ff mlp_dim inner_dim dim_feedforward encoder_ffn_dim",
    "HIDDEN": "hidden_size hidden_dim hidden_features mid_channels",
    "OTHER_WIDTH": "out_features out_channels output_dim context_dim kdim",
    "WIDTH": "dim d_model embed_dim embedDim n_embd in_channels width _dim all_head_size",
    "SCALE": "scale qk_scale temperature alpha init_values",
    "THETA": "theta rope_theta base",
    None: "mode name head_mask kind",
}
ARRAYS = {
    "CACHE": "kv_cache past_key_value layer_past mems",
    "MASK": "mask attention_mask key_padding_mask attnMask attn_bias",
    "ROTARY": "freqs_cis rotary_emb position_embeddings cos sin",
    "LENGTHS": "lengths src_lengths cu_seqlens",
    "EDGES": "edge_index",
    "REGIONS": "rois proposals",
    "TOKEN_IDS": "input_ids position_ids idx labels",
    "STEPS": "t timesteps sigma",
    "FEATURES": "x x1 q query key value hidden_states encoder_hidden_states context memory",
    None: "size need_weights",
}


def cases(table):
    return [(name, role) for role, names in table.items() for name in names.split()]


@pytest.mark.parametrize(("name", "role"), cases(SCALARS))
def test_the_role_of_a_name(name, role):
    assert ROLES["role_of"](name) is (role and ROLES["Role"][role])


@pytest.mark.parametrize(("name", "role"), cases(ARRAYS))
def test_the_role_of_an_arrays_name(name, role):
    assert ROLES["array_role_of"](name) is (role and ROLES["ArrayRole"][role])


def test_every_role_has_names_here():
    assert {role.name for role in ROLES["Role"]} == SCALARS.keys() - {None}
    assert {role.name for role in ROLES["ArrayRole"]} == ARRAYS.keys() - {None}
