"""The statistics: arrays and dataclasses in and out."""
