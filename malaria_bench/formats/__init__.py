"""COCO, VOC, YOLO, CSV and Parquet files, each read and written in one place."""
