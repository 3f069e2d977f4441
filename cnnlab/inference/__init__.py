"""Using a trained trial or imported weights: loading, predicting and exporting."""
