"""Tests with a real model whether a defect changed what the model did next."""
