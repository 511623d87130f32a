"""The traffic report.

`reader` buffers the messages of each camera and selects one `CameraData` per camera and period. `model` derives
the volumes, peak hours, speeds and tables from it, and each module in `exports` writes one output format.
"""
