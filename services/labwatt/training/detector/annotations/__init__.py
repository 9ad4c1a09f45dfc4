"""Reads the boxes that labelling tools export: Pascal VOC, COCO and YOLO."""
