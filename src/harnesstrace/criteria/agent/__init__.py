"""The model, judged only on what it was shown. These never enter the harness score."""
