"""What a name suggests about a value. The fit tries these first, and the code has the last word."""

import re
from enum import Enum
from functools import cache

_SIZE = r"(dim|dims|dimension|size|sz|width|features?|feats?|channels?|chans?|chs?|planes|units|d)"
_COUNT = r"(n|num|nb|no|number_of)_?"


class Role(Enum):
    """Each value is a pattern for whole names in snake case. The first that matches counts."""

    FLAG = (
        r"(use|is|has|with|no|do|add|enable|disable|apply|return|output(?=_att|_hid)|need|keep|if)_(?!"
        rf"{_SIZE}$|heads?$|of_|layers?$).*|.*_(bias|flag|first|enabled|only)|bias|causal|training|"
        r"inplace|affine|vis|verbose|debug|bidirectional|pretrained|residual|flash|qk_?norm"
    )
    RATE = r".*drop.*|p|.*_(prob|probability)|dpr"
    EPSILON = r"(.*_)?eps(ilon)?"
    CONFIG = r"(.*_)?(config|configs|cfg|cfgs|conf|args|opts?|options|params|hparams|hps?|settings)"
    SPATIAL_AXES = r"ndims?|(num_)?spatial_dims?"
    GRAPH = r"(.*_)?adj(acency)?(_m[a-z]*)?|gso|laplacian|(.*_)?edge_index"
    DEVICE = r"(.*_)?device"
    DTYPE = r"(.*_)?dtype"
    NORM = r"(.*_)?norm(_layer|_fn|_cls|_type|_module)?|normalization"
    ACTIVATION = r"(.*_)?(act|activation|nonlinearity)(_layer|_fn|_func|_function|_type|_cls)?"
    KV_HEADS = rf"({_COUNT})?(kv|key_value|local|kv_num|query)_(heads?|groups)|(n_)?heads?_kv"
    HEAD_WIDTH = (
        rf"(.*_)?(?<!all_)(head|per_head)s?_?({_SIZE}|dimm)|(.*_)?({_SIZE}|c|n)_(per_)?head(?<!n_head)|"
        r"d_?head|dh|(rotary|rope|rot)_(emb_)?dim|d_kv|kv_channels"
    )
    HEADS = rf"(?!all_head_|.*(mask|ratio|scale|init|type|layer))(.*_)?({_COUNT})?heads?(_.*)?|nh|n_h|num_h"
    KEY_WIDTH = r"d_?(k|v|q|qk|key|keys|value|values)|k_dim|(v|qk|key|value|val)_(dim|size)|dim_(k|v|qk|key|value)"
    RATIO = r"(mlp|ffn?|ff_expansion|ffn_expansion|hidden)_(ratio|mult|factor|expansion)|mult"
    REDUCTION = (
        r"(.*_)?(reduction|reduce|squeeze)(_ratio|_factor|_rate)?|r|ratio|sr_ratio|.*_divisor"
    )
    MAX_LENGTH = (
        r"max_?(seq|sequence|pos|position|len|length|ctx|context|tokens|steps|time).*|block_size|"
        r"n_ctx|n_positions|(context|ctx)_(len|length|window)"
    )
    LENGTH = (
        rf"(.*_)?(len|length|seqlen)|{_COUNT}(patch|patches|tokens?|nodes?|points?|joints?|vertices|"
        r"steps|seq|fields?)|(patch|token|node|point|joint|field)_(num|size(?<!patch_size))|step_dim|time_?steps"
    )
    FRAMES = rf"({_COUNT})?frames?(_num)?|n_segment|(temporal|video)_(size|length)"
    BATCH = r"(max_)?batch(_size|size)?|bs|bsz"
    WINDOW = r"(.*_)?(window|win|split|chunk|block|grid)_?(size|sizes|shape)|ws|window"
    PATCH = r"(.*_)?patch_?(size|sizes|len|h|w)|patch"
    RESOLUTION = (
        r"(.*_)?(resolution|res|reso|t?hw|hw_shape|spatial_shape|spatial_size)|"
        r"(img|image|feat|fmap|feature_map|map|x|q|im|vol)_?(size|shape)|(k_?|in)shape"
    )
    ROWS = r"(.*_)?(height|rows)|(img|image|feat|grid|[a-z])_h"
    COLUMNS = r"(.*_)?(cols|columns)|(img|image|feat|grid)_width|(img|image|feat|grid|[a-z])_w"
    VOCABULARY = r".*vocab.*|num_embeddings|n_?tokens?|n_?(words|items|users)|(item|user)_num"
    KERNEL = r"(.*_)?(kernel|filter)_?(size|sizes|width)|kernel|ksize|ks|k_size"
    STRIDE = r"(.*_)?(stride|strides|dilation|dilations|upscale|upscale_factor|scale_factor)"
    ZERO = r"(.*_)?(padding|pad|offset|shift|shift_size|start_pos|idx|index|id|ind)|layer_(num|number)|i"
    GROUPS = rf"({_COUNT})?(.*_)?groups?|cardinality"
    DEPTH = (
        rf"(.*_)?depths?|({_COUNT})(.*_)?(layers?|blocks?|stages?|levels?|experts?|iters?)|layers"
    )
    CLASSES = rf"{_COUNT}(class|classes|labels?|outputs?)|class_num|classes"
    INNER = (
        rf"(ffn?|mlp|inner|intermediate|feed_?forward|expand|expanded|expansion)_(hidden_|embed_)?{_SIZE}|"
        r"(d|dim|n)_?(ffn?|inner|feed_?forward|mlp|intermediate)|dff|(.*_)ffn_dim"
    )
    HIDDEN = (
        rf"(hidden|hid|mid|middle)_?{_SIZE}|(d|dim|n|num|c)_?(hidden|hiddens|hid|mid)|(.*_)?hidden"
    )
    OTHER_WIDTH = (
        rf"(out|output|context|cond|ctx|cross_attention|kv|proj)_?{_SIZE}|(d|dim|c|n|ch)_?(out|context)|"
        r"oup|outp|c2|[kv]dim"
    )
    WIDTH = (
        rf"(.*_)?({_COUNT}|in|inter)?{_SIZE}(\d|_list)?|(d|dim|c|ch|n)_?(model|in|emb|embd|embed|embedding|state)|"
        r"(d|dim)_.*|inp|c1?|n[xfc]|embed|normalized_shape|.*dim|ni"
    )
    SCALE = r"(.*_)?(scale|temperature|temp|tau|alpha|beta|gamma|factor|lambda|std|momentum|init_values?)"
    THETA = r"(.*_)?theta|base|max_period"


class ArrayRole(Enum):
    """For a call's arguments."""

    CACHE = r".*(cache|past|prev_state|incremental_state|layer_state).*|mems?"
    MASK = r"(?!.*mask_(feat|logit|embed|pred|token)).*mask.*|attn_bias|attention_bias"
    ROTARY = r".*(rope|rotary|freqs|_cis|position_embeddings).*|(.*_)?(cos|sin)|rot|sinusoidal_pos"
    LENGTHS = r"(.*_)?(lengths|lens|seqlens)"
    REGIONS = r"(.*_)?(rois|proposals)"
    EDGES = r"(.*_|hyper)?edge_(index|idx|indices).*|edges"
    TOKEN_IDS = r"(.*_)?(ids|idx|idxs|indices|index|labels?|positions)|input_pos|text|captions?"
    STEPS = r"t|time|timesteps?|time_steps?|sigmas?"
    FEATURES = (
        r"[xyzqkv]s?\d*|(.*_)?([xqkv]|inputs?|query|queries|keys?|values?|states?|hidden|outputs?|"
        r"feats?|features?|context|memory|src|tgt|tensor|emb|embeds?|embeddings?|img|images?)\d*|[xqkv]_.*"
    )


@cache
def snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\d)(?=[A-Z][a-z])", "_", name).lower().strip("_")


@cache
def role_of(name: str) -> Role | None:
    return next((role for role in Role if re.fullmatch(role.value, snake(name))), None)


def is_a_count(name: str) -> bool:
    return bool(
        re.search(r"^(n|nb|num)_|(num|count|steps|_step|epochs?|iters?)$|iterations", snake(name))
    )


@cache
def array_role_of(name: str) -> ArrayRole | None:
    return next((role for role in ArrayRole if re.fullmatch(role.value, snake(name))), None)
