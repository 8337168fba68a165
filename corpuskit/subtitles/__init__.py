"""Subtitle parsing, dialogue extraction, language splitting and sentence segmentation."""
