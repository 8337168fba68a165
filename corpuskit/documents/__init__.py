"""Text extraction and sentence segmentation for prose without timestamps."""
