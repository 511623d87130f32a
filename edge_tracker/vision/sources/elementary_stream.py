"""Reads the frame rate that a raw H.264 or H.265 stream states. OpenCV reports 25 fps for every such stream.

The field names in the comments are those of ITU-T H.264 section 7.3.2.1 and ITU-T H.265 sections 7.3.2 and E.2.1.
"""

from __future__ import annotations

import re
from pathlib import Path

SEARCH_BYTES = 8_000_000  # a file that was cut between key frames has its first parameter set further in
MAX_PARAMETER_SET_BYTES = 1024
MAX_EXP_GOLOMB_BITS = 32

H264_SPS_PATTERN = re.compile(rb"\x00\x00\x01[\x27\x47\x67]")
H264_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
H265_VPS_PATTERN = re.compile(rb"\x00\x00\x01\x40\x01")
H265_SPS_PATTERN = re.compile(rb"\x00\x00\x01\x42\x01")
H265_PROFILE_BITS = 88
H265_LEVEL_BITS = 8
H265_MAX_SUB_LAYER_COUNT = 8
CHROMA_FORMAT_444 = 3
EXTENDED_ASPECT_RATIO_ID = 255


class _BitReader:
    """Every method raises EOFError at the end of the data."""

    def __init__(self, payload: bytes) -> None:
        unescaped = payload.replace(b"\x00\x00\x03", b"\x00\x00")
        self._bits = int.from_bytes(unescaped, "big")
        self._remaining_bit_count = 8 * len(unescaped)

    def read_bits(self, bit_count: int) -> int:
        if bit_count > self._remaining_bit_count:
            raise EOFError
        self._remaining_bit_count -= bit_count
        return (self._bits >> self._remaining_bit_count) & ((1 << bit_count) - 1)

    def read_flag(self) -> bool:
        return self.read_bits(1) == 1

    def read_unsigned(self) -> int:
        """Read an Exp-Golomb code."""
        for zero_count in range(MAX_EXP_GOLOMB_BITS):
            if self.read_flag():
                return (1 << zero_count) - 1 + self.read_bits(zero_count)
        raise EOFError

    def read_signed(self) -> int:
        code = self.read_unsigned()
        return (code + 1) // 2 if code % 2 else -code // 2

    def skip_codes(self, code_count: int) -> None:
        for _ in range(code_count):
            self.read_unsigned()


def read_stated_fps(path: Path, codec_name: str) -> float | None:
    """Return the frame rate in the stream's first parameter sets, or None if they have none."""
    parsers = {
        "h264": [(H264_SPS_PATTERN, _parse_h264_sps)],
        "hevc": [(H265_VPS_PATTERN, _parse_h265_vps), (H265_SPS_PATTERN, _parse_h265_sps)],
    }
    with path.open("rb") as file:
        data = file.read(SEARCH_BYTES)
    for pattern, parse_parameter_set in parsers.get(codec_name, []):
        match = pattern.search(data)
        if not match:
            continue
        payload, _, _ = data[match.end() : match.end() + MAX_PARAMETER_SET_BYTES].partition(b"\x00\x00\x01")
        try:
            fps = parse_parameter_set(_BitReader(payload))
        except EOFError:
            continue
        if fps:
            return fps
    return None


def _parse_h264_sps(reader: _BitReader) -> float | None:
    profile = reader.read_bits(8)
    reader.read_bits(16)  # constraint flags, level_idc
    reader.skip_codes(1)  # seq_parameter_set_id
    if profile in H264_PROFILES_WITH_CHROMA_FORMAT:
        is_444 = _read_chroma_format(reader) == CHROMA_FORMAT_444
        reader.skip_codes(2)  # bit depths
        reader.read_flag()  # qpprime_y_zero_transform_bypass_flag
        if reader.read_flag():
            _skip_h264_scaling_lists(reader, list_count=12 if is_444 else 8)
    reader.skip_codes(1)  # log2_max_frame_num_minus4
    picture_order_count_type = reader.read_unsigned()
    if picture_order_count_type == 0:
        reader.skip_codes(1)
    elif picture_order_count_type == 1:
        reader.read_flag()
        reader.skip_codes(2)
        reader.skip_codes(reader.read_unsigned())  # offset_for_ref_frame
    reader.skip_codes(1)  # max_num_ref_frames
    reader.read_flag()  # gaps_in_frame_num_value_allowed_flag
    reader.skip_codes(2)  # width, height
    if not reader.read_flag():  # frame_mbs_only_flag
        reader.read_flag()
    reader.read_flag()  # direct_8x8_inference_flag
    _skip_optional_window(reader)
    if not reader.read_flag():  # vui_parameters_present_flag
        return None
    _skip_common_vui_fields(reader)
    field_rate = _read_tick_rate(reader)
    return field_rate / 2 if field_rate else None


def _skip_h264_scaling_lists(reader: _BitReader, list_count: int) -> None:
    for list_index in range(list_count):
        if not reader.read_flag():
            continue
        scale = 8
        for _ in range(16 if list_index < 6 else 64):
            scale = (scale + reader.read_signed()) % 256
            if scale == 0:  # the remaining coefficients repeat the last
                break


def _parse_h265_vps(reader: _BitReader) -> float | None:
    reader.read_bits(12)  # id, base layer flags, vps_max_layers_minus1
    sub_layer_count = reader.read_bits(3) + 1
    reader.read_bits(17)  # vps_temporal_id_nesting_flag, reserved bits
    _skip_h265_profile(reader, sub_layer_count)
    _skip_h265_ordering_info(reader, sub_layer_count)
    layer_count = reader.read_bits(6) + 1
    reader.read_bits(reader.read_unsigned() * layer_count)  # layer_id_included_flag
    return _read_tick_rate(reader)


def _parse_h265_sps(reader: _BitReader) -> float | None:
    reader.read_bits(4)  # sps_video_parameter_set_id
    sub_layer_count = reader.read_bits(3) + 1
    reader.read_flag()  # sps_temporal_id_nesting_flag
    _skip_h265_profile(reader, sub_layer_count)
    reader.skip_codes(1)  # sps_seq_parameter_set_id
    _read_chroma_format(reader)
    reader.skip_codes(2)  # width, height
    _skip_optional_window(reader)
    reader.skip_codes(2)  # bit depths
    picture_order_count_bits = reader.read_unsigned() + 4
    _skip_h265_ordering_info(reader, sub_layer_count)
    reader.skip_codes(6)  # block sizes, transform hierarchy depths
    is_scaling_list_enabled = reader.read_flag()
    if is_scaling_list_enabled and reader.read_flag():
        _skip_h265_scaling_lists(reader)
    reader.read_bits(2)  # amp_enabled_flag, sample_adaptive_offset_enabled_flag
    if reader.read_flag():  # pcm_enabled_flag
        reader.read_bits(8)
        reader.skip_codes(2)
        reader.read_flag()
    _skip_h265_reference_picture_sets(reader)
    if reader.read_flag():  # long_term_ref_pics_present_flag
        reader.read_bits(reader.read_unsigned() * (picture_order_count_bits + 1))
    reader.read_bits(2)  # sps_temporal_mvp_enabled_flag, strong_intra_smoothing_enabled_flag
    if not reader.read_flag():  # vui_parameters_present_flag
        return None
    _skip_common_vui_fields(reader)
    reader.read_bits(3)  # neutral_chroma_indication_flag, field_seq_flag, frame_field_info_present_flag
    _skip_optional_window(reader)
    return _read_tick_rate(reader)


def _skip_h265_profile(reader: _BitReader, sub_layer_count: int) -> None:
    reader.read_bits(H265_PROFILE_BITS + H265_LEVEL_BITS)
    presence_flags = [(reader.read_flag(), reader.read_flag()) for _ in range(sub_layer_count - 1)]
    if presence_flags:
        reader.read_bits(2 * (H265_MAX_SUB_LAYER_COUNT - len(presence_flags)))  # reserved_zero_2bits
    for has_profile, has_level in presence_flags:
        reader.read_bits(has_profile * H265_PROFILE_BITS + has_level * H265_LEVEL_BITS)


def _skip_h265_ordering_info(reader: _BitReader, sub_layer_count: int) -> None:
    reader.skip_codes(3 * (sub_layer_count if reader.read_flag() else 1))


def _skip_h265_scaling_lists(reader: _BitReader) -> None:
    # For each block size: the number of lists, and of coefficients in each, including the DC coefficient.
    for list_count, coefficient_count in ((6, 16), (6, 64), (6, 65), (2, 65)):
        for _ in range(list_count):
            reader.skip_codes(coefficient_count if reader.read_flag() else 1)


def _skip_h265_reference_picture_sets(reader: _BitReader) -> None:
    picture_count = 0
    for set_index in range(reader.read_unsigned()):
        if set_index > 0 and reader.read_flag():  # inter_ref_pic_set_prediction_flag
            reader.read_flag()  # delta_rps_sign
            reader.skip_codes(1)
            # use_delta_flag is present only if used_by_curr_pic_flag is 0.
            picture_count = sum(reader.read_flag() or reader.read_flag() for _ in range(picture_count + 1))
            continue
        picture_count = reader.read_unsigned() + reader.read_unsigned()
        for _ in range(picture_count):
            reader.skip_codes(1)
            reader.read_flag()


def _read_chroma_format(reader: _BitReader) -> int:
    chroma_format = reader.read_unsigned()
    if chroma_format == CHROMA_FORMAT_444:
        reader.read_flag()  # separate_colour_plane_flag
    return chroma_format


def _skip_optional_window(reader: _BitReader) -> None:
    if reader.read_flag():
        reader.skip_codes(4)  # left, right, top, bottom


def _skip_common_vui_fields(reader: _BitReader) -> None:
    """Skip the video usability information up to the chroma location, which is the same in both standards."""
    if reader.read_flag() and reader.read_bits(8) == EXTENDED_ASPECT_RATIO_ID:
        reader.read_bits(32)
    if reader.read_flag():  # overscan_info_present_flag
        reader.read_flag()
    if reader.read_flag():  # video_signal_type_present_flag
        reader.read_bits(4)
        if reader.read_flag():  # colour_description_present_flag
            reader.read_bits(24)
    if reader.read_flag():  # chroma_loc_info_present_flag
        reader.skip_codes(2)


def _read_tick_rate(reader: _BitReader) -> float | None:
    if not reader.read_flag():  # timing_info_present_flag
        return None
    units_per_tick = reader.read_bits(32)
    units_per_second = reader.read_bits(32)
    return units_per_second / units_per_tick if units_per_tick else None
