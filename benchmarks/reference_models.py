"""Exports detectors to ONNX with their own frameworks, and computes each framework's detections as a reference.

Only detr-resnet-50 is trained. The others have random weights that respond to the image, which suffices to test the
channel order, the scaling, the boxes and the classes. The frameworks are imported on first use, because they read
environment variables at import.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

LABELS = dict(enumerate(["person", "bicycle", "car", "motorcycle", "kite", "bus"]))
SCORE_THRESHOLD = 0.1
ONNX_OPSET = 17
CLASSIFIER_BIAS = -3  # so that only some of the candidates exceed SCORE_THRESHOLD
CLASSIFIER_WEIGHT_GAIN = 0.8
SQUARE_INPUT_SIZE = (320, 320)
RECTANGULAR_INPUT_SIZE = (320, 256)
PRETRAINED_INPUT_SIZE = (768, 576)
TOP_K_DETECTIONS = 300  # the limit that is built into end-to-end exports
ALL_DETECTIONS = 9000  # more than the number of anchor points


@dataclass(frozen=True)
class ReferenceResult:
    detector_settings: dict  # the `detector` section for the exported model
    image: np.ndarray  # BGR
    xyxy: np.ndarray  # (n, 4)
    scores: np.ndarray  # (n,)
    labels: list[str]


def calibrate_untrained_network(network, input_tensor, classifier_names):
    """Make the output depend on the image, by fitting batch normalization to `input_tensor`.

    Also reinitializes the class layers: those with a path that contains one of `classifier_names`.
    """
    import torch

    network.eval()
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train()
            module.momentum = 1.0
    with torch.no_grad():
        for module_path, module in network.named_modules():
            is_in_classifier = any(name in module_path for name in classifier_names)
            bias = getattr(module, "bias", None)
            if is_in_classifier and bias is not None and len(bias) == len(LABELS):
                bias.fill_(CLASSIFIER_BIAS)
                fan_in = module.weight[0].numel()
                module.weight.normal_(std=CLASSIFIER_WEIGHT_GAIN / math.sqrt(fan_in))
        network(input_tensor)
    network.eval()


def export_ultralytics_model(image, work_directory, model_name, nms=None, dynamic=False):
    import torch
    from ultralytics import RTDETR, YOLO, settings

    settings.update(sync=False)
    is_detr = "detr" in model_name
    model_class = RTDETR if is_detr else YOLO
    model = model_class(f"{model_name}.yaml")
    network_class = type(model.model)
    model.model = network_class(f"{model_name}.yaml", nc=len(LABELS), verbose=False)
    model.model.names = LABELS
    model.model.task = "detect"
    model.model.args = {"imgsz": SQUARE_INPUT_SIZE[0], "data": ""}
    model.model.pt_path = str(work_directory / f"{model_name}.pt")

    if is_detr or dynamic:
        width, height = SQUARE_INPUT_SIZE
        image = cv2.resize(image, (width, height))
    else:
        width, height = RECTANGULAR_INPUT_SIZE
        image = cv2.resize(image, (2 * width, 2 * height))  # so that the scaling of the boxes is tested
    input_tensor = torch.from_numpy(cv2.dnn.blobFromImage(image, 1 / 255, (width, height), swapRB=True))
    calibrate_untrained_network(model.model, input_tensor, classifier_names=("cv3", "score_head"))

    options = {"imgsz": [height, width], "conf": SCORE_THRESHOLD, "iou": 1.0, "nms": nms}
    model_path = model.export(format="onnx", simplify=False, opset=ONNX_OPSET, dynamic=dynamic, **options)
    max_detections = TOP_K_DETECTIONS if is_detr or nms is not None else ALL_DETECTIONS
    boxes = model.predict(image, max_det=max_detections, **options)[0].boxes
    labels = [LABELS[int(label_index)] for label_index in boxes.cls]
    return ReferenceResult({"model": model_path}, image, boxes.xyxy.numpy(), boxes.conf.numpy(), labels)


def export_untrained_transformers_model(image, work_directory, output_format):
    """Export a small RT-DETR for `rt-detr`, or a small Conditional DETR, whose outputs match `rf-detr`."""
    import transformers

    model_options = {"id2label": LABELS, "num_queries": 30, "encoder_layers": 1, "decoder_layers": 2}
    backbone_options = {
        "depths": [1, 1, 1, 1],
        "embedding_size": 16,
        "hidden_sizes": [16, 32, 64, 128],
        "out_indices": [2, 3, 4],
        "layer_type": "basic",
    }
    if output_format == "rt-detr":
        backbone = transformers.RTDetrResNetConfig(**backbone_options)
        config = transformers.RTDetrConfig(backbone_config=backbone, encoder_in_channels=[32, 64, 128], **model_options)
        network = transformers.RTDetrForObjectDetection(config)
        processor = transformers.RTDetrImageProcessor()
    else:
        backbone = transformers.ResNetConfig(**backbone_options)
        config = transformers.ConditionalDetrConfig(backbone_config=backbone, **model_options)
        network = transformers.ConditionalDetrForObjectDetection(config)
        processor = transformers.ConditionalDetrImageProcessor()

    image = cv2.resize(image, SQUARE_INPUT_SIZE)
    calibrate_untrained_network(network, _preprocess_image(processor, image), ("class_embed", "score_head"))
    renamed_labels = {"person": "pedestrian", "kite": "ignore"}
    classes = {str(index): renamed_labels.get(label, label) for index, label in LABELS.items()}
    detector_settings = {"layout": output_format, "classes": classes}
    return _export_transformers_network(network, processor, image, work_directory, detector_settings)


def export_pretrained_detr(image, work_directory, model_name):
    import transformers

    network = transformers.AutoModelForObjectDetection.from_pretrained(model_name)
    processor = transformers.DetrImageProcessor()
    image = cv2.resize(image, PRETRAINED_INPUT_SIZE)
    return _export_transformers_network(network, processor, image, work_directory, detector_settings={})


def _preprocess_image(processor, image):
    rgb_image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    return processor(rgb_image, do_resize=False, return_tensors="pt")["pixel_values"]


def _export_transformers_network(network, processor, image, work_directory, detector_settings):
    import torch

    class LogitsAndBoxes(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, pixel_values):
            outputs = self.network(pixel_values)
            return outputs.logits, outputs.pred_boxes

    model_path = work_directory / "model.onnx"
    input_tensor = _preprocess_image(processor, image)
    with torch.no_grad():
        [result] = processor.post_process_object_detection(network(input_tensor), SCORE_THRESHOLD, [image.shape[:2]])
        torch.onnx.export(
            LogitsAndBoxes().eval(),
            (input_tensor,),
            model_path,
            input_names=["pixel_values"],
            output_names=["logits", "pred_boxes"],
            opset_version=ONNX_OPSET,
            dynamo=False,
        )
    # Transformers lists a box once for each likely class, by descending score. edge-tracker keeps only the best class.
    xyxy, first_indices = np.unique(result["boxes"].numpy(), axis=0, return_index=True)
    labels = [network.config.id2label[int(label_index)] for label_index in result["labels"][first_indices]]
    scores = result["scores"].numpy()[first_indices]
    return ReferenceResult({"model": model_path, **detector_settings}, image, xyxy, scores, labels)
